// What every part of the device shares: integer names, sets of lanes, and the two ways to fail.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace software_cuda {

static_assert(std::endian::native == std::endian::little, "PTX memory is little-endian");

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;

// What memory and registers hold until they are written.
constexpr u64 kPoison = 0xCDCDCDCDCDCDCDCD;

constexpr unsigned kWarpSize = 32;

// A set of a warp's lanes, one bit for each.
using Mask = u32;

constexpr Mask bit(unsigned lane) { return Mask{1} << lane; }
constexpr unsigned first_lane(Mask mask) { return std::countr_zero(mask); }
constexpr u64 low_bits(u64 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

// Iterates over a mask: `for (unsigned lane : Lanes{mask})`.
struct Lanes {
  Mask mask;

  Lanes begin() const { return *this; }
  Lanes end() const { return {0}; }
  unsigned operator*() const { return first_lane(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator!=(Lanes other) const { return mask != other.mask; }
};

// The values of CUresult that the device gives.
enum class Status {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  InvalidDevice = 101,
  InvalidPtx = 218,
  UnsupportedPtxVersion = 222,
  InvalidHandle = 400,
  NotFound = 500,
  IllegalAddress = 700,
  LaunchTimeout = 702,
  Assert = 710,
  IllegalInstruction = 715,
  MisalignedAddress = 716,
  InvalidAddressSpace = 717,
  LaunchFailed = 719,
  NotSupported = 801,
  // What the sanitizer finds, of which a card would say nothing. A program gets LaunchFailed.
  Finding = -1,
};

// The driver's own name for a status, or null if the device never gives it.
const char* name_of(Status status);

// Thrown when the program did something wrong.
struct Fault {
  Status status;
  std::string what;
  std::string kind = {}, kernel = {};  // of a kernel's fault, such as "read out of bounds"
};

// Thrown when the program may well be right, and the device cannot run it.
struct Unsupported {
  std::string what;  // It completes "the software CUDA device lacks ...".
  Status status = Status::NotSupported;
};

// One piece of a message.
struct Piece {
  Piece(const char* words) : words(words) {}
  Piece(std::string_view words) : words(words) {}
  Piece(const std::string& words) : words(words) {}
  Piece(u32 number) : Piece(u64{number}) {}
  Piece(int number) : Piece(i64{number}) {}
  Piece(u64 number);
  Piece(i64 number);

  std::string words;
};

std::string text(std::initializer_list<Piece> pieces);
std::string hexadecimal(u64 number);
[[noreturn]] void fail(Status status, std::initializer_list<Piece> what);
[[noreturn]] void fail_in(std::string_view kernel, Status status, std::string_view kind,
                          std::initializer_list<Piece> what);
[[noreturn]] void lack(std::initializer_list<Piece> what);

// The position of `word` among `words`, which spaces separate, or -1.
int index_in(std::string_view words, std::string_view word);
inline bool is_in(std::string_view words, std::string_view word) {
  return index_in(words, word) >= 0;
}

}  // namespace software_cuda
