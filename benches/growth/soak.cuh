// The soak of growth.cu, alone and beside a process that takes most of the device.

// Any wait for the whole device ruins a capture, so the program keeps those apart.
static std::mutex no_capture;

// Allocates, replaces and frees in its own stream, with sizes that swing from launch to launch.
static void use_heap(u32 user, u64 **slots, u32 count, u64 operations, std::atomic<u64> &done) {
  constexpr u32 ROUNDS = 8;
  const Sizes phases[] = {{16, 3}, {64, 6}, {16, 5}, {1024, 3}, {32, 0}, {16, 10}, {256, 2}};
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  for (u32 cycle = 0; done < operations; cycle++) {
    Sizes sizes = phases[(cycle + 3 * user) % 7];
    replace_all<<<grid(count), BLOCK, 0, stream>>>(slots, count, sizes, ROUNDS, 2 * cycle + user);
    free_all<<<grid(count), BLOCK, 0, stream>>>(slots, count, cycle % 4 ? 0 : 20000);
    CHECK(cudaStreamSynchronize(stream));
    done += u64(count) * (2 * ROUNDS - 1);
    if (user == 0) CHECK(warpheap_trim_after(stream));
  }
}

static void capture_and_launch(cudaStream_t stream, u64 **slots, u32 count) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  {
    std::lock_guard<std::mutex> held(no_capture);
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    replace_all<<<grid(count), BLOCK, 0, stream>>>(slots, count, {65536, 2}, 1, 0);
    nap(2);
    free_all<<<grid(count), BLOCK, 0, stream>>>(slots, count);
    CHECK(cudaStreamEndCapture(stream, &graph));
  }
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaGraphExecDestroy(executable));
  CHECK(cudaGraphDestroy(graph));
}

static void load_module() {
  const char *ptx = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry k() { ret; }";
  cudaLibrary_t library;
  cudaKernel_t kernel;
  cudaFuncAttributes unused;
  std::lock_guard<std::mutex> held(no_capture);
  CHECK(cudaLibraryLoadData(&library, ptx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK(cudaLibraryGetKernel(&kernel, library, "k"));
  CHECK(cudaFuncGetAttributes(&unused, (void *)kernel));
  CHECK(cudaLibraryUnload(library));
}

static void allocate_and_copy(cudaStream_t stream) {
  std::vector<char> sent(8 * MIB, 7), back(8 * MIB);
  void *buffer;
  CHECK(cudaMalloc(&buffer, 64 * MIB));
  CHECK(cudaMemcpyAsync(buffer, sent.data(), sent.size(), cudaMemcpyDefault, stream));
  CHECK(cudaMemcpyAsync(back.data(), buffer, back.size(), cudaMemcpyDefault, stream));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(sent != back);
  std::lock_guard<std::mutex> held(no_capture);
  CHECK(cudaFree(buffer));
}

// Runs `work` on a thread whose own calls are allowed beside a capture.
static std::thread beside_captures(std::function<void()> work) {
  return std::thread([work] {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
    work();
  });
}

static void soak(u64 operations) {
  constexpr u32 COUNT = 1 << 18, IN_GRAPH = 2048;
  u64 **slots[] = {make_slots(COUNT), make_slots(COUNT), make_slots(IN_GRAPH)};
  init();
  u64 first = mapped();
  auto start = Clock::now();
  std::atomic<u64> done{0}, turns[4] = {};
  std::vector<std::thread> threads;
  for (u32 user : {0, 1})
    threads.push_back(
        beside_captures([&, user] { use_heap(user, slots[user], COUNT, operations, done); }));
  std::function<void(cudaStream_t)> others[] = {
      [&](cudaStream_t stream) { capture_and_launch(stream, slots[2], IN_GRAPH); },
      [](cudaStream_t) { load_module(); }, allocate_and_copy,
      [](cudaStream_t) {
        std::lock_guard<std::mutex> held(no_capture);
        CHECK(warpheap_trim());
      }};
  for (int nth = 0; nth < 4; nth++)
    threads.push_back(beside_captures([&, nth] {
      cudaStream_t stream;
      CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      for (; done < operations; nap(5)) others[nth](stream), turns[nth]++;
    }));
  for (auto &thread : threads) thread.join();

  for (u32 user : {0, 1}) free_all<<<grid(COUNT), BLOCK>>>(slots[user], COUNT);
  Tally tally = take_tally();
  bool is_refused = refusal_cause() != WARPHEAP_CAUSE_NONE;
  CHECK(warpheap_trim());
  CHECK(warpheap_verify());
  warpheap_stats last = stats();
  bool is_whole = !tally.nulls && !tally.corrupt && !is_refused && !last.live_blocks &&
                  mapped() == first && tally.operations >= operations;
  printf("soak: %llu operations in %.1f s, beside %llu graphs, %llu modules, %llu copies and %llu "
         "whole trims\n  %llu nulls, %llu corrupt, %llu blocks left, %.0f MiB mapped, as against "
         "%.0f at first%s\n",
         tally.operations, ms_since(start) / 1000, turns[0].load(), turns[1].load(),
         turns[2].load(), turns[3].load(), tally.nulls, tally.corrupt, u64(last.live_blocks),
         mib(mapped()), mib(first), verdict(is_whole));
}

// Takes all of the device but 8 GiB, says so, and launches until it is ended.
static int hog() {
  void *buffer;
  CHECK(cudaMalloc(&buffer, device_free() - 8 * GIB));
  printf("%d\n", getpid()), fflush(stdout);
  for (pid_t parent = getppid(); getppid() == parent; nap(5)) {
    idle<<<1024, BLOCK>>>(200000);
    CHECK(cudaDeviceSynchronize());
  }
  return 0;
}

static void shared(std::string program, u64 operations) {
  FILE *other = popen(("exec " + program + " hog").c_str(), "r");
  pid_t pid = 0;
  CHECK(!other || fscanf(other, "%d", &pid) != 1);
  soak(operations);

  constexpr u32 COUNT = 1 << 18;
  constexpr Sizes SIZES{65536, 0};
  u64 **slots = make_slots(COUNT), room = device_free();
  auto fill = [&] {
    CHECK(warpheap_reset());
    auto start = Clock::now();
    allocate_all<<<grid(COUNT), BLOCK>>>(slots, COUNT, SIZES);
    stamp_all<<<grid(COUNT), BLOCK>>>(slots, COUNT, SIZES);
    u64 served = take_tally().bytes;
    printf("asked for 16 GiB: %.0f MiB served in %.0f ms\n", mib(served), ms_since(start));
    return served;
  };
  bool fills_the_rest = fill() > 0.95 * room;
  bool is_named = refusal_cause() == WARPHEAP_CAUSE_DEVICE_FULL;
  kill(pid, SIGTERM), pclose(other);
  for (int tries = 0; tries < 100 && device_free() < 16 * GIB; tries++) nap(50);
  bool recovers = fill() == 16 * GIB;
  printf("shared: the other process left %.0f MiB%s\n", mib(room),
         verdict(fills_the_rest && is_named && recovers));
}
