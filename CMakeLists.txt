# For FetchContent and add_subdirectory: builds the package for CUDA C++ with cargo, and defines the
# targets that find_package(warpheap) would.
cmake_minimum_required(VERSION 3.18)
project(warpheap LANGUAGES CUDA)

find_package(CUDAToolkit 12.8 REQUIRED)
find_program(WARPHEAP_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT WARPHEAP_CARGO)
  message(FATAL_ERROR "Building warpheap from source needs Rust: install it, or unpack a built "
                      "package and use find_package(warpheap)")
endif()
set(WARPHEAP_TARGET_DIR "${PROJECT_BINARY_DIR}/target" CACHE PATH "Where cargo builds warpheap")

# Machine code for the project's GPUs alone, if it names them by number.
string(REGEX MATCHALL "[1-9][0-9][0-9]|[7-9][0-9]" architectures "${CMAKE_CUDA_ARCHITECTURES}")
list(REMOVE_DUPLICATES architectures)
list(TRANSFORM architectures PREPEND "--architectures=")

set(package "${PROJECT_BINARY_DIR}/package")
# From the compiler, since conda's CUDAToolkit_BIN_DIR has only links, and nvcc fails there.
get_filename_component(nvcc "${CUDAToolkit_NVCC_EXECUTABLE}" REALPATH)
get_filename_component(toolkit "${nvcc}/../.." ABSOLUTE)
set(patterns Cargo.lock capi/* device/*.rs host/*.rs host/ptx/* report/* xtask/*.rs)
list(TRANSFORM patterns PREPEND "${PROJECT_SOURCE_DIR}/")
file(GLOB_RECURSE sources ${patterns})
add_custom_command(
  OUTPUT "${package}/lib/libwarpheap.a" "${package}/lib/libwarpheap_malloc.a"
         "${package}/lib/libwarpheap_sanitize.a"
  BYPRODUCTS "${package}/include/warpheap.cuh" "${package}/include/warpheap_fast_paths.cuh"
  COMMAND "${CMAKE_COMMAND}" -E env "CUDA_PATH=${toolkit}" "CARGO_TARGET_DIR=${WARPHEAP_TARGET_DIR}"
          "${WARPHEAP_CARGO}" xtask dist --libraries ${architectures} "--output=${package}"
  DEPENDS ${sources}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  COMMENT "Building warpheap"
  USES_TERMINAL VERBATIM)
add_custom_target(warpheap_package DEPENDS "${package}/lib/libwarpheap.a")

file(MAKE_DIRECTORY "${package}/include")
include(capi/package/warpheapTargets.cmake)
_warpheap_add_targets("${package}" GLOBAL)
add_dependencies(warpheap::warpheap warpheap_package)
