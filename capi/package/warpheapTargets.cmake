option(WARPHEAP_SANITIZE "Take blocks from CUDA's own heap, for compute-sanitizer" OFF)

# Imports the package in `prefix`. Further arguments go to add_library.
function(_warpheap_add_targets prefix)
  if(TARGET warpheap::warpheap)
    return()
  endif()
  get_filename_component(prefix "${prefix}" ABSOLUTE)
  set(library warpheap)
  if(WARPHEAP_SANITIZE)
    set(library warpheap_sanitize)
  endif()

  # By name, since FindThreads fails in a project whose only language is CUDA.
  add_library(warpheap::warpheap STATIC IMPORTED ${ARGN})
  set_target_properties(
    warpheap::warpheap
    PROPERTIES IMPORTED_LOCATION "${prefix}/lib/lib${library}.a"
               INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include"
               INTERFACE_LINK_LIBRARIES "CUDA::cuda_driver;pthread;${CMAKE_DL_LIBS};m")

  if(WARPHEAP_SANITIZE)
    add_library(warpheap::malloc INTERFACE IMPORTED ${ARGN})
    set_target_properties(warpheap::malloc PROPERTIES INTERFACE_LINK_LIBRARIES warpheap::warpheap)
    return()
  endif()
  # A target with no CUDA_SEPARABLE_COMPILATION would take nothing from the library, and nothing
  # would tell the user of that.
  add_library(warpheap::malloc STATIC IMPORTED ${ARGN})
  set_target_properties(
    warpheap::malloc
    PROPERTIES IMPORTED_LOCATION "${prefix}/lib/libwarpheap_malloc.a"
               INTERFACE_LINK_LIBRARIES "warpheap::warpheap;-Wl,--undefined=warpheap_internal_drop_in")
endfunction()
