#include "machine/common.h"

#include <cinttypes>
#include <cstdio>

namespace software_cuda {

const char* name_of(Status status) {
  switch (status) {
    case Status::Success:
      return "CUDA_SUCCESS";
    case Status::InvalidValue:
      return "CUDA_ERROR_INVALID_VALUE";
    case Status::OutOfMemory:
      return "CUDA_ERROR_OUT_OF_MEMORY";
    case Status::InvalidDevice:
      return "CUDA_ERROR_INVALID_DEVICE";
    case Status::InvalidPtx:
      return "CUDA_ERROR_INVALID_PTX";
    case Status::UnsupportedPtxVersion:
      return "CUDA_ERROR_UNSUPPORTED_PTX_VERSION";
    case Status::InvalidHandle:
      return "CUDA_ERROR_INVALID_HANDLE";
    case Status::NotFound:
      return "CUDA_ERROR_NOT_FOUND";
    case Status::IllegalAddress:
      return "CUDA_ERROR_ILLEGAL_ADDRESS";
    case Status::LaunchTimeout:
      return "CUDA_ERROR_LAUNCH_TIMEOUT";
    case Status::Assert:
      return "CUDA_ERROR_ASSERT";
    case Status::IllegalInstruction:
      return "CUDA_ERROR_ILLEGAL_INSTRUCTION";
    case Status::MisalignedAddress:
      return "CUDA_ERROR_MISALIGNED_ADDRESS";
    case Status::InvalidAddressSpace:
      return "CUDA_ERROR_INVALID_ADDRESS_SPACE";
    case Status::LaunchFailed:
      return "CUDA_ERROR_LAUNCH_FAILED";
    case Status::NotSupported:
      return "CUDA_ERROR_NOT_SUPPORTED";
    case Status::Finding:
      return "sanitizer";
  }
  return nullptr;
}

Piece::Piece(u64 number) : words(std::to_string(number)) {}
Piece::Piece(i64 number) : words(std::to_string(number)) {}

std::string text(std::initializer_list<Piece> pieces) {
  std::string joined;
  for (const Piece& piece : pieces) joined += piece.words;
  return joined;
}

std::string hexadecimal(u64 number) {
  char digits[20];
  std::snprintf(digits, sizeof digits, "0x%" PRIx64, number);
  return digits;
}

void fail(Status status, std::initializer_list<Piece> what) { throw Fault{status, text(what)}; }

void fail_in(std::string_view kernel, Status status, std::string_view kind,
             std::initializer_list<Piece> what) {
  throw Fault{status, text({"kernel ", kernel, " ", text(what)}), std::string(kind),
              std::string(kernel)};
}

void lack(std::initializer_list<Piece> what) { throw Unsupported{text(what)}; }

int index_in(std::string_view words, std::string_view word) {
  for (int index = 0;; ++index) {
    const size_t space = words.find(' ');
    if (words.substr(0, space) == word) return index;
    if (space == words.npos) return -1;
    words.remove_prefix(space + 1);
  }
}

}  // namespace software_cuda
