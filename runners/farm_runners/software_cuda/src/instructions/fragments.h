// What the matrix instructions share: factors that are spread over a warp, and their product.
#pragma once

#include "instructions/opcodes.h"
#include "machine/warp.h"

namespace software_cuda::matrix {

constexpr unsigned kDeepest = 32;

// A row of A or a column of B, which is tainted if any of its elements is.
struct Line {
  double at[kDeepest];
  Taint taint = Taint::none();
};

// One element in a lane's registers.
struct Element {
  u64 bits;
  Taint taint;
};

inline unsigned per_register(Type type) { return type.bits <= 16 ? 32 / type.bits : 1; }
inline unsigned stored_bits(Type type) { return type == kTF32 ? 32 : type.bits; }

// The registers in each lane that a matrix of so many elements takes.
inline unsigned registers_for(Type type, unsigned elements) {
  return elements / kWarpSize / per_register(type);
}

// The element at `index`, counting through the registers from `first` on.
Element element_in(const Warp& warp, const Register* first, Type type, unsigned lane,
                   unsigned index);
void put_element(Line& line, unsigned at, Type type, Element element);

// c plus the product of a row and a column. The ISA leaves the order and rounding of the sum open.
// Here it is made in double, along k.
Element multiply_line(const Instruction& in, const Line& row, const Line& column, unsigned k,
                      Type c_type, Element c);

// Packs one lane's elements into the instruction's results.
void set_results(Warp& warp, const Instruction& in, Type type, unsigned lane,
                 const Element* elements);

// Reads A, or B transposed, from tiles of 8 rows in which four lanes hold each row. The tiles go
// down the rows first, and then along k. Returns the next source.
const Register* gather_tiles(const Warp& warp, const Register* source, Type type, unsigned rows,
                             unsigned k, Line* into);

// Makes an instruction one that all 32 lanes execute together.
void take_whole_warp(Decoder& d, Execute execute);
void require_whole_warp(const Warp& warp, const Instruction& in, Mask lanes);

}  // namespace software_cuda::matrix
