# With Debian's gcc-aarch64-linux-gnu and qemu-user:
#   cmake -B build-arm --toolchain aarch64.cmake -DKairo_DIR="$(kairo cmake-dir)" && cmake --build build-arm
#   qemu-aarch64 -L /usr/aarch64-linux-gnu build-arm/player
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
