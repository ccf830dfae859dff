"""A pytest plugin that runs the tests marked `gpu` on two mock cards."""

from tests.support.cuda_mock import driver

driver.install(cards=2)
