# Builds unit.cu in each way that a project might, for `check` to run.
#
#   make -f THIS_FILE DIST=PACKAGE [JIT=FOLDER] [MOCK=1]    in an empty folder
#
# JIT has the include/ and lib/ of NVRTC and nvJitLink, if the toolkit lacks them. With MOCK, the
# programs get mock/ for their CUDA runtime and driver.

here := $(dir $(lastword $(MAKEFILE_LIST)))
VPATH := $(here) $(here)../../../examples/cuda-cpp
NVCC := nvcc -std=c++17 -arch=sm_90 -Xcompiler -fPIC -Xnvlink --suppress-stack-size-warning -L .
STRICT := -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror
JIT_FLAGS := $(if $(JIT),-I $(JIT)/include -L $(JIT)/lib)
HOST := $(NVCC) -cudart none

flags = $(shell PKG_CONFIG_PATH=$(DIST)/lib/pkgconfig pkg-config --cflags --libs $(1))
DROP_IN := $(call flags,warpheap-malloc)
WITH_HEADER := -DCALLS_WARPHEAP -I $(DIST)/include

# These take the real ones' place, since this folder is searched first.
RUNTIME := $(if $(MOCK),libcudart_static.a libcudart.so libcuda.so.1)

.PHONY: all
all: loader linked with_library liba.so libb.so libb_shared_runtime.so libb_hidden.so libloner.so \
  libb_other_release.so no_rdc sanitized plain plain_rdc plain_cubin libplain.so nvrtc nvrtc_shared
	cp $(here)check .
	mkdir -p package && cp -R $(DIST)/bin $(DIST)/include package
	mkdir -p package/lib && cp -R $(DIST)/lib/warpheap package/lib

a.o: unit.cu
	$(NVCC) $(STRICT) -dc -DENTRY=unit_a $(WITH_HEADER) $< -o $@
b.o: unit.cu
	$(NVCC) $(STRICT) -dc -DENTRY=unit_b -DRECURSES $(WITH_HEADER) $< -o $@
no_rdc.o: unit.cu
	$(NVCC) $(STRICT) -c -DENTRY=unit_a $(WITH_HEADER) $< -o $@
plain.o: unit.cu
	$(NVCC) -c -DENTRY=unit_b $< -o $@
plain_rdc.o: unit.cu
	$(NVCC) -dc --compress-mode=speed -DENTRY=unit_b -DRECURSES $< -o $@
plain_cubin.o: unit.cu
	$(filter-out -arch=%,$(NVCC)) -gencode arch=compute_90,code=sm_90 -c -DENTRY=unit_b $< -o $@
main.o: main.cpp
	$(HOST) $(STRICT) -c $< -o $@

liba.so libb.so: lib%.so: %.o $(RUNTIME)
	$(NVCC) -shared $< $(DROP_IN) -o $@
libb_shared_runtime.so: b.o $(RUNTIME)
	$(NVCC) -shared $< $(DROP_IN) -cudart shared -o $@
# As a Python extension is linked, and by g++ after a device link of its own.
libb_hidden.so: b.o $(RUNTIME)
	$(NVCC) -dlink $< $(DROP_IN) -o b_link.o
	echo '{ global: unit_b; local: *; };' > b.map
	$(HOST) -shared $< b_link.o $(DROP_IN) -lcudart_static \
	  -Xlinker --version-script=b.map,-Bsymbolic,--gc-sections -o $@
libb_other_release.so: libb.so
	LC_ALL=C sed 's/\(WARPHEAP_VERSION_\)./\19/g' $< > $@
# Libraries from before the hub export this name.
libloner.so:
	echo 'void warpheap_runtime_descriptor() {}' | cc -shared -x c - -o $@
libplain.so: plain.o $(RUNTIME)
	$(NVCC) -shared $< -o $@

loader: main.o
	$(HOST) $< -o $@
linked: main.o liba.so libb.so
	$(HOST) $< -Xlinker --no-as-needed -la -lb -o $@
with_library: main.o a.o libb.so
	$(NVCC) main.o a.o -Xlinker --no-as-needed -lb $(DROP_IN) -o $@
no_rdc: main.o no_rdc.o $(RUNTIME)
	$(NVCC) main.o no_rdc.o $(DROP_IN) -o $@
sanitized: main.o a.o $(RUNTIME)
	$(NVCC) main.o a.o $(call flags,warpheap-sanitize) -o $@
plain plain_rdc plain_cubin: %: main.o %.o $(RUNTIME)
	$(NVCC) main.o $@.o -o $@
nvrtc: nvrtc.cpp
	$(HOST) $(STRICT) $(JIT_FLAGS) $< $(call flags,warpheap) -lnvrtc -lnvJitLink -o $@
# As another language would use it.
nvrtc_shared: nvrtc.cpp
	$(HOST) $(JIT_FLAGS) -I $(DIST)/include $< -L $(DIST)/lib/warpheap -lwarpheap_host -lcuda \
	  -lnvrtc -lnvJitLink -o $@

libcudart_static.a: mock/runtime.cpp
	$(HOST) -Xcompiler -fvisibility=hidden -lib $< -o $@
libcudart.so: mock/runtime.cpp
	$(HOST) -shared $< -o $@
libcuda.so.1: mock/driver.cpp mock/modules.cpp mock/linker.cpp mock/device.h
	$(HOST) $(STRICT) $(JIT_FLAGS) -shared -Xcompiler -fvisibility=hidden $(filter %.cpp,$^) \
	  -Xlinker -soname=$@,-Bsymbolic -lnvJitLink -o $@
