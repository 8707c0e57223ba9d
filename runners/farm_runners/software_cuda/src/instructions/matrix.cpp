// `ldmatrix`, `stmatrix`, `movmatrix` and `mma`. A matrix is spread over a warp in tiles of 8 rows:
// each group of four lanes holds one row of a tile, in one register.
#include "instructions/fragments.h"
#include "instructions/words.h"

namespace software_cuda::matrix {
namespace {

constexpr Type kB16{Kind::Bits, 16};

// Up to four tiles, one under another.
using TileRows = Element[kWarpSize][8];

// The element that a lane holds in one half of its register for a tile.
Element& held_by(TileRows& rows, bool transposed, unsigned tile, unsigned lane, unsigned half) {
  const unsigned row = lane / 4, column = lane % 4 * 2 + half;
  return transposed ? rows[8 * tile + column][row] : rows[8 * tile + row][column];
}

void take_tiles(const Warp& warp, const Register* first, unsigned tiles, bool transposed,
                TileRows& rows) {
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    for (unsigned index = 0; index < 2 * tiles; ++index) {
      held_by(rows, transposed, index / 2, lane, index % 2) =
          element_in(warp, first, kB16, lane, index);
    }
  }
}

void give_tiles(Warp& warp, const Instruction& in, bool transposed, TileRows& rows) {
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    Element elements[8];
    for (unsigned index = 0; index < 2 * in.results.size; ++index) {
      elements[index] = held_by(rows, transposed, index / 2, lane, index % 2);
    }
    set_results(warp, in, kB16, lane, elements);
  }
}

// Each of the first lanes gives the address of one row. The mode says whether to transpose.
void load_tiles(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(warp, in, lanes);
  const Mask addressing = Mask(low_bits(8 * in.results.size));
  warp.require_written(in, in.sources[0], addressing, "an address");
  TileRows rows;
  for (unsigned lane : Lanes{addressing}) {
    const Bytes row = warp.read(in, lane, in.space, warp[in.sources[0]][lane] + in.offset, 16);
    for (unsigned column = 0; column < 8; ++column) {
      const Word word(warp, in, lane, row, 2 * column, 2);
      rows[lane][column] = {word.value, word.taint};
    }
  }
  give_tiles(warp, in, in.mode, rows);
  warp.synchronize(lanes);
}

void store_tiles(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(warp, in, lanes);
  const unsigned tiles = in.sources.size - 2;  // They lie between the address and the member mask.
  const Mask addressing = Mask(low_bits(8 * tiles));
  warp.require_written(in, in.sources[0], addressing, "an address");
  TileRows rows;
  take_tiles(warp, &in.sources.at[1], tiles, in.mode, rows);
  for (unsigned lane : Lanes{addressing}) {
    Outgoing row;
    for (const Element& element : rows[lane]) row.append(2, element.bits, element.taint);
    row.write(warp, in, lane, in.space, warp[in.sources[0]][lane] + in.offset);
  }
  warp.synchronize(lanes);
}

void transpose_tile(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(warp, in, lanes);
  TileRows rows;
  take_tiles(warp, &in.sources.at[0], 1, false, rows);
  give_tiles(warp, in, true, rows);
}

void take_tile_modifiers(Decoder& d) {
  d.require("m8n8");
  d.type("b16");
  d.in.mode = d.take("trans");
  d.in.space = d.space("shared");
}

void ldmatrix(Decoder& d) {
  take_tile_modifiers(d);
  d.result_vector(kB32, 1 << d.require("x1 x2 x4"));
  d.in.offset = d.address(d.in.space);
  take_whole_warp(d, load_tiles);
}

void stmatrix(Decoder& d) {
  take_tile_modifiers(d);
  d.in.offset = d.address(d.in.space);
  d.source_vector(kB32, 1 << d.require("x1 x2 x4"));
  take_whole_warp(d, store_tiles);
}

void movmatrix(Decoder& d) {
  take_tile_modifiers(d);
  d.result(kB32);
  d.source(kB32);
  take_whole_warp(d, transpose_tile);
}

struct Shape {
  std::string_view name, accumulators, factors;
  unsigned m, k;
};

constexpr unsigned kColumns = 8;
constexpr Shape kShapes[] = {
    {"m16n8k4", "f32 f64", "tf32 f64", 16, 4},
    {"m16n8k8", "f16 f32 f64", "f16 bf16 tf32 f64", 16, 8},
    {"m16n8k16", "f16 f32 f64 s32", "f16 bf16 f64 s8 u8 e4m3 e5m2", 16, 16},
    {"m16n8k32", "f16 f32 s32", "s8 u8 e4m3 e5m2", 16, 32},
    {"m8n8k16", "s32", "s8 u8", 8, 16},
    {"m8n8k4", "f64", "f64", 8, 4},
};

void multiply(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(warp, in, lanes);
  const Shape& shape = kShapes[in.mode];
  Line a[16], b[kColumns];
  const Register* source =
      gather_tiles(warp, &in.sources.at[0], in.source_type, shape.m, shape.k, a);
  const Register* c = gather_tiles(warp, source, in.second_source_type, kColumns, shape.k, b);
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    Element sums[4];
    for (unsigned index = 0; index < shape.m / 4; ++index) {
      sums[index] = multiply_line(in, a[lane / 4 + index / 2 * 8], b[lane % 4 * 2 + index % 2],
                                  shape.k, in.type, element_in(warp, c, in.type, lane, index));
    }
    set_results(warp, in, in.type, lane, sums);
  }
}

void mma(Decoder& d) {
  Instruction& in = d.in;
  while (!d.take(kShapes[in.mode].name)) {
    if (++in.mode == std::size(kShapes)) d.refuse();
  }
  const Shape& shape = kShapes[in.mode];
  // The first layout is that of A, and only rows of A by columns of B are defined for these shapes.
  if (d.require("row col") != 0 || d.require("row col") != 1) d.refuse();
  in.type = d.type(shape.accumulators);
  in.source_type = d.type(shape.factors);
  in.second_source_type = d.type(shape.factors);
  const bool is_float = in.type.is_float();
  if (d.type(shape.accumulators) != in.type || in.source_type.is_float() != is_float ||
      in.source_type.bits != in.second_source_type.bits ||
      (in.type == kF64) != (in.source_type == kF64)) {
    d.refuse();
  }
  in.sat = !is_float && d.take("satfinite");
  const Type word = in.type == kF64 ? kB64 : kB32;
  d.result_vector(word, registers_for(in.type, shape.m * kColumns));
  d.source_vector(word, registers_for(in.source_type, shape.m * shape.k));
  d.source_vector(word, registers_for(in.source_type, shape.k * kColumns));
  d.source_vector(in.type == kF16 ? word : in.type, in.results.size);
  take_whole_warp(d, multiply);
}

constexpr Opcode kOpcodes[] = {
    {"ldmatrix", ldmatrix}, {"stmatrix", stmatrix}, {"movmatrix", movmatrix}, {"mma", mma}};

}  // namespace
}  // namespace software_cuda::matrix

const software_cuda::Family software_cuda::kMatrix = matrix::kOpcodes;
