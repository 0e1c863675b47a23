# Builds unit.cu in each way that a CMake project might. `ctest` runs the results on a GPU, and
# `ctest -R starts` needs only the driver's stub.
#
# FROM names a checkout to fetch, in place of a package to find. CUDA_ALONE leaves out C++.
cmake_minimum_required(VERSION 3.24)
project(builds LANGUAGES CUDA)
if(CUDA_ALONE)
  set_source_files_properties(main.cpp PROPERTIES LANGUAGE CUDA)
else()
  enable_language(CXX)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
enable_testing()

if(FROM)
  include(FetchContent)
  FetchContent_Declare(warpheap SOURCE_DIR "${FROM}")
  FetchContent_MakeAvailable(warpheap)
else()
  find_package(warpheap REQUIRED)
  set(version ${warpheap_VERSION})
  foreach(excluding 0.0...<${version} 0.0...0.0.9 999)
    find_package(warpheap ${excluding} QUIET)
    if(warpheap_FOUND)
      message(FATAL_ERROR "${version} was taken for ${excluding}")
    endif()
  endforeach()
  find_package(warpheap 0.0...${version} REQUIRED)
endif()

function(link_unit target entry visibility)
  target_sources(${target} PRIVATE unit.cu)
  target_compile_definitions(${target} PRIVATE ENTRY=${entry} CALLS_WARPHEAP)
  target_link_libraries(${target} ${visibility} warpheap::malloc)
  set_target_properties(${target} PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
endfunction()

# A program that takes the remaining arguments as its steps.
function(add_program name)
  add_executable(${name} main.cpp)
  # main.cpp refers to its units weakly.
  target_link_libraries(${name} PRIVATE -Wl,--no-as-needed ${CMAKE_DL_LIBS})
  add_test(NAME ${name}_starts COMMAND ${name})
  add_test(NAME ${name}_allocates COMMAND ${name} ${ARGN})
  set_tests_properties(${name}_starts PROPERTIES FAIL_REGULAR_EXPRESSION ".")
endfunction()

set(alone a:take a:is-full a:give a:is-empty)
add_program(by_itself ${alone})
link_unit(by_itself unit_a PRIVATE)
if(FROM OR CUDA_ALONE)
  return()
endif()

set(keep_a -Wl,--undefined=unit_a)
add_library(static STATIC)
link_unit(static unit_a PUBLIC)
add_program(with_static ${alone})
target_link_libraries(with_static PRIVATE static ${keep_a})

add_library(resolved STATIC)
link_unit(resolved unit_a PUBLIC)
set_target_properties(resolved PROPERTIES CUDA_RESOLVE_DEVICE_SYMBOLS ON)
add_program(with_resolved ${alone})
target_link_libraries(with_resolved PRIVATE resolved ${keep_a})

add_library(shared SHARED)
link_unit(shared unit_b PUBLIC)
add_program(with_shared b:init b:take b:is-full b:give)
target_link_libraries(with_shared PRIVATE shared)
add_program(with_both a:take b:is-full b:give b:take a:give a:is-empty)
target_link_libraries(with_both PRIVATE shared static ${keep_a})

add_program(no_rdc a:init a:take a:give)
link_unit(no_rdc unit_a PRIVATE)
set_target_properties(no_rdc PROPERTIES CUDA_SEPARABLE_COMPILATION OFF)
set_tests_properties(no_rdc_starts PROPERTIES FAIL_REGULAR_EXPRESSION "^$" PASS_REGULAR_EXPRESSION
                                              "CUDA_SEPARABLE_COMPILATION")
