// Reads and writes one value in memory. Each size has its own case, which compiles to one move.
#pragma once

#include <cstring>

#include "machine/warp.h"

namespace software_cuda {

template <class Integer>
u64 read_as(const u8* data) {
  Integer word;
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

// The bytes of one lane's store, as they are gathered from its registers.
class Outgoing {
 public:
  void append(unsigned bytes, u64 value, Taint taint) {
    taint.bits &= low_bits(8 * bytes);
    write_word(data_ + size_, bytes, value);
    write_word(unwritten_ + size_, bytes, taint.bits);
    taint_.add(taint);
    size_ += bytes;
  }

  Place write(Warp& warp, const Instruction& in, unsigned lane, Space space, u64 address) const {
    return warp.write(in, lane, space, address, size_, {data_, unwritten_}, taint_);
  }

 private:
  u8 data_[kWidestAccess], unwritten_[kWidestAccess];
  unsigned size_ = 0;
  Taint taint_ = Taint::none();
};

// One word of what a lane has read, with its taint.
struct Word {
  Word(const Warp& warp, const Instruction& in, unsigned lane, Bytes bytes, unsigned offset,
       unsigned size)
      : value(read_word(bytes.data + offset, size)),
        taint(warp.taint_from(in, lane,
                              bytes.unwritten ? read_word(bytes.unwritten + offset, size) : 0)) {}

  u64 value;
  Taint taint;
};

}  // namespace software_cuda
