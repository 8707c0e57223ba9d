#include "machine/launch.h"

#include <cfenv>

#include "machine/block.h"

namespace software_cuda {
namespace {

bool fits(Dim3 size, Dim3 largest) {
  return size.x && size.y && size.z && size.x <= largest.x && size.y <= largest.y &&
         size.z <= largest.z;
}

// Another library may have told the calling thread to flush subnormals or to round otherwise.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

}  // namespace

void Launch::check() const {
  const auto refuse = [&](const char* kind, std::initializer_list<Piece> how) {
    fail_in(kernel.name, Status::InvalidValue, kind, {"was launched with ", text(how)});
  };
  if (!fits(grid, kLargestGrid)) refuse("bad grid", {"a grid of ", grid.shape()});
  if (!fits(block, kLargestBlock) || block.volume() > kMostThreads) {
    refuse("bad block", {"a block of ", block.shape()});
  }
  if (kernel.maxntid.x && block.volume() > kernel.maxntid.volume()) {
    refuse("bad block",
           {"a block of ", block.shape(), ", and its .maxntid is ", kernel.maxntid.shape()});
  }
  if (kernel.reqntid.x && block != kernel.reqntid) {
    refuse("bad block",
           {"a block of ", block.shape(), ", and its .reqntid is ", kernel.reqntid.shape()});
  }
  if (dynamic_shared_bytes > kernel.dynamic_shared_limit) {
    refuse("too much shared memory",
           {dynamic_shared_bytes, " bytes of dynamic shared memory, and its limit is ",
            kernel.dynamic_shared_limit});
  }
  for (unsigned index = 0; index < kernel.parameters; ++index) {
    if (!arguments || !arguments[index])
      refuse("missing parameter", {"no value for parameter ", index});
  }
}

void Launch::run() const {
  const DefaultFloatEnvironment environment;
  Block running(*this);
  for (u64 index = 0; index < grid.volume(); ++index) running.run(grid.unravel(index));
}

}  // namespace software_cuda
