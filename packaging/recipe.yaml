# A conda package of this checkout. See README.md here.
package:
  name: gpudss
  version: "0.2.0"

source:
  path: ..

build:
  noarch: python
  number: 0
  script: python -m pip install . --no-deps --no-build-isolation
  python:
    entry_points:
      - gpudss = gpudss.cli.main:program

requirements:
  host:
    - python 3.11.*
    - pip
    - setuptools >=77
  run:
    - python >=3.11
    - array-api-compat >=1.12
    - click >=8.5
    - fsspec >=2025.3
    - google-crc32c >=1.5
    - python-isal >=1.7
    - itables >=2.4,<3
    - jinja2 >=3.1
    - llvmlite >=0.45
    - matplotlib-base >=3.9
    - numcodecs >=0.16
    - numpy >=2.2
    - pandas >=2.2
    - plotly >=6
    - polars >=1.30
    - psutil >=6
    - rdata >=1.1,<1.2
    - rich >=13
    - scipy >=1.14
    - threadpoolctl >=3.5
    - zarr >=3.1.6

tests:
  - script:
      - gpudss demo

about:
  summary: Differentially methylated loci and regions from bisulfite and nanopore counts, on CPU and CUDA
  license: MIT
  license_file: LICENSE
