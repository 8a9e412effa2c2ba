# kairo_add_library(NAME PROJECT folder [STATIC] [OPTIONS arguments of `kairo build`...])
#
# NAME is a target with the headers and the libraries of all the project's scenes. Only a build tells which scenes
# there are, so NAME is a linker script that the build writes, and a new scene needs no new configuration.
include_guard(GLOBAL)
if(CMAKE_VERSION VERSION_LESS 3.21)
  message(FATAL_ERROR "Kairo needs CMake 3.21 or newer")
endif()
cmake_policy(VERSION 3.21)

function(kairo_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg STATIC PROJECT OPTIONS)
  if(arg_UNPARSED_ARGUMENTS OR NOT DEFINED arg_PROJECT)
    message(FATAL_ERROR "write kairo_add_library(${name} PROJECT folder [STATIC] [OPTIONS ...])")
  endif()
  cmake_path(ABSOLUTE_PATH arg_PROJECT NORMALIZE OUTPUT_VARIABLE project)
  if(NOT EXISTS "${project}/toolchain.toml")
    message(FATAL_ERROR "kairo_add_library(${name}): there is no toolchain.toml in ${project}")
  endif()
  string(REGEX REPLACE "^arm64$" aarch64 machine "${CMAKE_SYSTEM_PROCESSOR}")
  if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT machine MATCHES "^(x86_64|aarch64)$")
    message(FATAL_ERROR "Kairo builds for Linux on x86_64 and aarch64, not ${CMAKE_SYSTEM_NAME} on ${machine}")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.kairo")
  set(libraries "${folder}/bundle/cpu")
  if(NOT machine STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
    string(APPEND libraries "/${machine}")
  endif()
  set(is_static false)
  set(suffix .so)
  if(arg_STATIC)
    set(is_static true)
    set(suffix .a)
  endif()
  file(MAKE_DIRECTORY "${folder}/include")

  get_property(kairo GLOBAL PROPERTY KAIRO_COMMAND)
  add_custom_command(
    OUTPUT "${folder}/bundle/manifest.json"
    BYPRODUCTS "${folder}/libraries.ld" "${folder}/interface.h"
    COMMAND ${kairo} build -C "${project}" --target cpu --out "${folder}/bundle" --depfile "${folder}/bundle.d"
            --no-lock --option "cpu.arch=${machine}" --option "cpu.static=${is_static}" ${arg_OPTIONS}
    COMMAND "${CMAKE_COMMAND}" "-Dfolder=${folder}" "-Dlibraries=${libraries}" "-Dsuffix=${suffix}"
            -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ListScenes.cmake"
    DEPFILE "${folder}/bundle.d"
    COMMENT "Building the Kairo scenes of ${name}"
    VERBATIM)
  add_custom_target(${name}_scenes DEPENDS "${folder}/bundle/manifest.json")

  add_library(${name} UNKNOWN IMPORTED GLOBAL)
  add_dependencies(${name} ${name}_scenes)
  set_target_properties(${name} PROPERTIES
    IMPORTED_LOCATION "${folder}/libraries.ld"
    INTERFACE_INCLUDE_DIRECTORIES "${folder}/include"
    SYSTEM OFF
    KAIRO_LIBRARY_DIR "${libraries}")
  if(arg_STATIC)
    target_link_libraries(${name} INTERFACE m pthread)
  else()
    target_link_directories(${name} INTERFACE "${libraries}")
  endif()
endfunction()
