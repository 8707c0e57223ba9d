#include "sanitizer/survey.h"

#include <set>

#include "machine/memory.h"

namespace software_cuda {
namespace {

// Follows the address of each store back to the parameters that it may be computed from.
std::vector<unsigned> find_written_parameters(const Kernel& kernel) {
  std::vector<std::vector<const Instruction*>> writers(kernel.register_bits.size());
  std::vector<Register> pending;
  for (const Instruction& in : kernel.code) {
    for (unsigned at = 0; at < in.results.size; ++at) writers[in.results[at]].push_back(&in);
    if (in.stores && in.space <= Space::Global) pending.push_back(in.sources[0]);
  }
  std::vector<bool> is_followed(writers.size());
  while (!pending.empty()) {
    const Register next = pending.back();
    pending.pop_back();
    if (is_followed[next]) continue;
    is_followed[next] = true;
    for (const Instruction* in : writers[next]) {
      if (in->loads && in->space != Space::Param) continue;
      for (unsigned at = 0; at < in->sources.size; ++at) pending.push_back(in->sources[at]);
    }
  }
  std::vector<unsigned> written;
  for (const Constant& constant : kernel.constants) {
    const u64 variable = (constant.value - kFirstVariable) >> kVariableSlotBits;
    if (is_followed[constant.where] && variable < kernel.parameters) written.push_back(variable);
  }
  return written;
}

// Compilers begin a loop of compare-and-swap with a plain load of its word. A stale value costs
// only another round, so that load is no race.
void mark_first_guesses(Kernel& kernel) {
  std::set<std::pair<Register, u64>> updated_later;
  for (size_t pc = kernel.code.size(); pc-- > 0;) {
    Instruction& in = kernel.code[pc];
    const std::pair address(in.sources[0], in.offset);
    if (in.loads && in.stores && in.is_atomic) updated_later.insert(address);
    if (in.loads && updated_later.contains(address)) in.is_atomic = true;
  }
}

}  // namespace

void survey(Kernel& kernel) {
  kernel.written_parameters = find_written_parameters(kernel);
  mark_first_guesses(kernel);
}

}  // namespace software_cuda
