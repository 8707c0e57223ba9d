// Reads and writes one value in memory. Each size has its own case, which compiles to one move.
#pragma once

#include <cstring>

#include "machine/types.h"

namespace software_cuda {

template <class Word>
u64 read_as(const u8* data) {
  Word word;
  std::memcpy(&word, data, sizeof word);
  return word;
}

inline u64 read_word(const u8* data, unsigned bytes) {
  switch (bytes) {
    case 1:
      return *data;
    case 2:
      return read_as<u16>(data);
    case 4:
      return read_as<u32>(data);
    default:
      return read_as<u64>(data);
  }
}

inline void write_word(u8* data, unsigned bytes, u64 value) {
  switch (bytes) {
    case 1:
      *data = u8(value);
      break;
    case 2:
      std::memcpy(data, &value, 2);
      break;
    case 4:
      std::memcpy(data, &value, 4);
      break;
    default:
      std::memcpy(data, &value, 8);
  }
}

}  // namespace software_cuda
