# For rattler-build, after ci/dist. It packs the archive: conda-forge has no CRIU to depend on, and an environment
# holds the headers of only one MPI.
context:
  version: "0.1.0"

package:
  name: ckptpmpi
  version: ${{ version }}

source:
  path: ../../build/dist/ckptpmpi-${{ version }}-linux-x86_64.tar.gz

build:
  number: 0
  skip: not linux or target_platform != "linux-64"
  script: cp -a bin include lib libexec share "$PREFIX"
  # The tree names no prefix, and CRIU must keep its own loader and libraries.
  dynamic_linking:
    binary_relocation: false
  prefix_detection:
    ignore: true

requirements:
  run:
    - __glibc >=2.28

tests:
  - script:
      - ckptpmpi --version
      - test -x "$PREFIX/libexec/ckptpmpi/criu/bin/criu"
      - test -f "$PREFIX/share/doc/ckptpmpi/NOTICES"

about:
  summary: Transparent checkpoint and restart for MPI programs
  description: It serves any MPI, and brings none. share/doc/ckptpmpi/NOTICES lists the third-party parts.
