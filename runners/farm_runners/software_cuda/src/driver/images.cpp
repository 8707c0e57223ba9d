#include "driver/images.h"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <cstring>

namespace software_cuda::images {
namespace {

template <class Record>
Record read_record(const char* at) {
  Record record;
  std::memcpy(&record, at, sizeof record);
  return record;
}

[[noreturn]] void refuse_machine_code() {
  lack({"a way to run machine code (a cubin or a fatbin)"});
}

// With -lineinfo, ptxas keeps its input in a section of its own, with a NUL for each newline.
std::string ptx_in_cubin(const char* cubin) {
  const auto header = read_record<Elf64_Ehdr>(cubin);
  const auto section = [&](unsigned index) {
    return read_record<Elf64_Shdr>(cubin + header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  std::string ptx;
  for (unsigned index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr each = section(index);
    const std::string_view name = cubin + section(header.e_shstrndx).sh_offset + each.sh_name;
    if (!name.starts_with(".nv_debug_ptx_txt")) continue;
    if (!ptx.empty()) lack({"a way to run a cubin that was linked from several modules"});
    ptx.assign(cubin + each.sh_offset, each.sh_size);
  }
  if (ptx.empty()) refuse_machine_code();
  std::replace(ptx.begin(), ptx.end(), '\0', '\n');
  return ptx;
}

// An LZ4 block alternates literal bytes with copies of earlier output.
std::string expand_lz4(std::string_view block) {
  std::string output;
  size_t at = 0;
  const auto next = [&] { return size_t{u8(block.at(at++))}; };
  const auto length = [&](size_t sum) {
    for (bool goes_on = sum == 15; goes_on;) {
      const size_t more = next();
      sum += more;
      goes_on = more == 255;
    }
    return sum;
  };
  while (at < block.size()) {
    const size_t token = next(), literals = length(token >> 4);
    output += block.substr(at, literals);
    at += literals;
    if (at >= block.size()) break;
    const size_t low = next(), distance = low | next() << 8;
    for (size_t left = length(token & 15) + 4; left > 0; --left) {
      output += output.at(output.size() - distance);
    }
  }
  return output;
}

std::string expand_zstd(std::string_view frame, size_t size) {
  using Decompress = size_t (*)(void*, size_t, const void*, size_t);
  void* library = dlopen("libzstd.so.1", RTLD_LAZY);
  if (!library) lack({"libzstd.so.1, which the fat binaries of CUDA 13 need"});
  std::string output(size, '\0');
  const auto decompress = reinterpret_cast<Decompress>(dlsym(library, "ZSTD_decompress"));
  if (decompress(output.data(), size, frame.data(), frame.size()) != size) refuse_machine_code();
  return output;
}

struct FatbinHeader {
  u32 magic;
  u16 version, size;
  u64 entries_size;
};

struct FatbinEntry {
  static constexpr u16 kPtx = 1;
  static constexpr u64 kLz4 = 0x2000, kZstd = 0x8000;

  u16 kind, version;
  u32 size;
  u64 padded_bytes;
  u32 compressed_bytes, options_offset, code_version, architecture, name_offset, name_size;
  u64 flags, reserved, expanded_bytes;
};

std::string payload_of(const char* start) {
  const auto entry = read_record<FatbinEntry>(start);
  const std::string_view compressed(start + entry.size, entry.compressed_bytes);
  if (entry.flags & FatbinEntry::kLz4) return expand_lz4(compressed);
  if (entry.flags & FatbinEntry::kZstd) return expand_zstd(compressed, entry.expanded_bytes);
  return {start + entry.size, entry.padded_bytes};
}

// Takes the PTX that a card of this architecture would, or else the oldest that there is.
std::string ptx_in_fatbin(const char* fatbin, unsigned architecture) {
  const auto header = read_record<FatbinHeader>(fatbin);
  const char *chosen = nullptr, *end = fatbin + header.size + header.entries_size;
  u64 least_distance = ~u64{0};
  for (const char* at = fatbin + header.size; at < end;) {
    const auto entry = read_record<FatbinEntry>(at);
    const u64 distance = entry.architecture <= architecture ? architecture - entry.architecture
                                                            : u64{entry.architecture} << 32;
    if (entry.kind == FatbinEntry::kPtx && distance < least_distance) {
      chosen = at;
      least_distance = distance;
    }
    at += entry.size + entry.padded_bytes;
  }
  if (!chosen) refuse_machine_code();
  return payload_of(chosen).c_str();  // It is padded with NULs.
}

}  // namespace
}  // namespace software_cuda::images

std::string software_cuda::ptx_in(const char* image, unsigned architecture) {
  const std::string_view start = image;
  if (start.starts_with("\177ELF")) return images::ptx_in_cubin(image);
  if (start.starts_with("\x50\xED\x55\xBA")) return images::ptx_in_fatbin(image, architecture);
  return image;
}
