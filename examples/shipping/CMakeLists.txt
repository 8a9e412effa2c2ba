# cmake -B build -DKairo_DIR="$(kairo cmake-dir)" && cmake --build build && build/player
cmake_minimum_required(VERSION 3.21)
project(player C)

find_package(Kairo REQUIRED)
kairo_add_library(pedals PROJECT . STATIC)

add_executable(player player.c)
target_link_libraries(player PRIVATE pedals)
