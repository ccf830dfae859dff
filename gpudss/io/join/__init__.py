"""The steps from count files to joined counts. `gpudss.io.read` drives them."""
