// The special registers that a launch determines. Clocks and counters would not repeat.
#include "machine/block.h"

namespace software_cuda {
namespace {

Dim3 tid(const Warp& warp, unsigned lane) {
  return warp.block.launch.block.unravel(warp.first_thread + lane);
}
Dim3 ntid(const Warp& warp, unsigned) { return warp.block.launch.block; }
Dim3 ctaid(const Warp& warp, unsigned) { return warp.block.ctaid; }
Dim3 nctaid(const Warp& warp, unsigned) { return warp.block.launch.grid; }

template <Dim3 (*vector)(const Warp&, unsigned), u32 Dim3::* axis>
u32 component(const Warp& warp, unsigned lane) {
  return vector(warp, lane).*axis;
}

}  // namespace

SpecialRegister::Read find_special_register(std::string_view name) {
  static constexpr struct {
    std::string_view name;
    SpecialRegister::Read read;
  } kSpecials[] = {
      {"%tid.x", component<tid, &Dim3::x>},
      {"%tid.y", component<tid, &Dim3::y>},
      {"%tid.z", component<tid, &Dim3::z>},
      {"%ntid.x", component<ntid, &Dim3::x>},
      {"%ntid.y", component<ntid, &Dim3::y>},
      {"%ntid.z", component<ntid, &Dim3::z>},
      {"%ctaid.x", component<ctaid, &Dim3::x>},
      {"%ctaid.y", component<ctaid, &Dim3::y>},
      {"%ctaid.z", component<ctaid, &Dim3::z>},
      {"%nctaid.x", component<nctaid, &Dim3::x>},
      {"%nctaid.y", component<nctaid, &Dim3::y>},
      {"%nctaid.z", component<nctaid, &Dim3::z>},
      {"%laneid", [](const Warp&, unsigned lane) { return lane; }},
      {"%warpid", [](const Warp& warp, unsigned) { return warp.first_thread / kWarpSize; }},
      {"%lanemask_eq", [](const Warp&, unsigned lane) { return bit(lane); }},
      {"%lanemask_lt", [](const Warp&, unsigned lane) { return Mask(low_bits(lane)); }},
      {"%lanemask_le", [](const Warp&, unsigned lane) { return Mask(low_bits(lane + 1)); }},
      {"%lanemask_ge", [](const Warp&, unsigned lane) { return ~Mask(low_bits(lane)); }},
      {"%lanemask_gt", [](const Warp&, unsigned lane) { return ~Mask(low_bits(lane + 1)); }},
      {"%dynamic_smem_size",
       [](const Warp& warp, unsigned) { return warp.block.launch.dynamic_shared_bytes; }},
  };
  for (const auto& special : kSpecials) {
    if (special.name == name) return special.read;
  }
  return nullptr;
}

}  // namespace software_cuda
