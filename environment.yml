# Everything for a build without root; see docs/building.md. For MPICH, put mpich in place of openmpi.
name: ringfuse
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.22
  - make
  - openmpi >=5
  - onednn >=3 omp*
  - libboost-devel
  - fmt
  - nlohmann_json
  - hdf5
  - icu
  - libarchive
  - libjpeg-turbo
  - libpng
  - pcre2
  - xxhash
  - zlib
  # For the tests.
  - dlpack
  - fortran-compiler
  - gtest
  - gmock
  - h5py
  - netcdf4
  - numpy
  - pillow
  - pytest
