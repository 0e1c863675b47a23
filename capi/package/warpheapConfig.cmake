# Defines warpheap::warpheap, and warpheap::malloc, which also sends malloc, free, new and delete
# in kernels to it. A target that links either needs CUDA_SEPARABLE_COMPILATION.
include(CMakeFindDependencyMacro)
find_dependency(CUDAToolkit)

include("${CMAKE_CURRENT_LIST_DIR}/warpheapTargets.cmake")
_warpheap_add_targets("${CMAKE_CURRENT_LIST_DIR}/../../..")
