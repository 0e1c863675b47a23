// The share of a heap that a sequential best-fit allocator with no metadata serves on the
// yardstick's ageing workloads. Usage: best-fit WORKLOAD HEAP_MIB N MIN_SIZE MAX_SIZE
#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>
#include <string>
#include <vector>
using u32 = unsigned;
using u64 = unsigned long long;
static u32 mix(u32 x) {
  return x = (x ^ x >> 16) * 0x7feb352du, x = (x ^ x >> 15) * 0x846ca68bu, x ^ x >> 16;
}
struct Sizes {
  u32 low, high;
  u32 octaves() const { return __builtin_clz(low) - __builtin_clz(high); }
  u32 pick(u32 key) const {
    if (low == high) return low;
    u32 random = mix(key + 1), base = low << (random & 0xff) % octaves();
    return (base + (random >> 8 & (base - 1))) & ~3u;
  }
};
static std::map<u64, u64> by_start;
static std::set<std::pair<u64, u64>> by_length;
static void add(u64 start, u64 length) {
  if (length) by_start[start] = length, by_length.insert({length, start});
}
static void cut(u64 start, u64 length) { by_start.erase(start), by_length.erase({length, start}); }
struct Block {
  u64 start = 0;
  u32 size = 0;
};
static std::vector<Block> table;
static u64 heap, live;
static u32 key = 2;
static bool make(u64 first, u64 end, Sizes sizes) {
  bool served = true;
  key++;
  for (u64 i = first; i < end; i++) {
    if (table[i].size) continue;
    u32 size = sizes.pick(mix(key) + (i - first)), need = (size + 15) & ~15u;
    auto hole = by_length.lower_bound({need, 0});
    if (hole == by_length.end()) {
      served = false;
      continue;
    }
    auto [length, start] = *hole;
    cut(start, length), add(start + need, length - need), table[i] = {start, size}, live += size;
  }
  return served;
}
static void keep(u64 first, u32 kept) {
  key++;
  for (u64 i = first; i < table.size(); i++) {
    if (!table[i].size || mix(mix(~key) + (i - first)) % 1000 < kept) continue;
    u64 start = table[i].start, length = (table[i].size + 15) & ~15u;
    live -= table[i].size, table[i].size = 0;
    if (auto next = by_start.find(start + length); next != by_start.end())
      length += next->second, cut(next->first, next->second);
    if (auto it = by_start.lower_bound(start);
        it != by_start.begin() && (--it, it->first + it->second == start))
      start = it->first, length += it->second, cut(it->first, it->second);
    add(start, length);
  }
}
static u64 newest;
static bool more(double share, Sizes sizes) {
  newest = table.size();
  table.resize(
      newest + 1 +
      heap * share /
          (sizes.octaves() ? 1.5 * (sizes.high - sizes.low) / sizes.octaves() : sizes.low));
  return make(newest, table.size(), sizes);
}
int main(int argc, char **argv) {
  if (argc != 6)
    return fprintf(stderr, "usage: %s WORKLOAD HEAP_MIB N MIN_SIZE MAX_SIZE\n", argv[0]), 2;
  std::string kind = argv[1];
  u32 n = atoi(argv[3]);
  Sizes sizes{u32(atoi(argv[4])), u32(atoi(argv[5]))};
  add(0, heap = atoll(argv[2]) << 20);
  if (kind == "survive") {
    for (int step = 0; step < 300 && more(0.01, sizes); step++) keep(newest, n);
    more(1.25, {u32(heap / 256), u32(heap / 256)});
  }
  if (kind == "sieve") more(1.25, {256, 256}), keep(0, n), more(1.25, sizes);
  if (kind == "phases")
    for (u32 phase = 0, low;
         low = sizes.low << mix(phase + 7) % sizes.octaves(), more(0.25, {low, 2 * low}); phase++)
      keep(newest, n);
  if (kind == "rise")
    for (bool served = true; served;) {
      served = more(0.02, sizes);
      for (u32 i = 0; served && i < n; i++) keep(0, 500), served = make(0, table.size(), sizes);
    }
  printf("%s %s %s %s %s: %.1f%% after %u launches\n", argv[1], argv[2], argv[3], argv[4], argv[5],
         100.0 * live / heap, key - 2);
}
