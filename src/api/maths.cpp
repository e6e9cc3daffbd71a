#include "api/maths.h"

namespace rewarp::api {
namespace {

char letterOf(int choice, std::string_view letters, const char* expectation) {
  require(choice >= 0 && static_cast<size_t>(choice) < letters.size(), expectation);
  return letters[choice];
}

}  // namespace

Scalar deviceScalar(const void* address, Type type) {
  require(address != nullptr, "a scalar, not null");
  return {.address = address, .type = type};
}

Scalar hostScalar(const void* address, Type type) {
  const auto value = deviceScalar(address, type).get<math::Complex<double>>();
  return {value.re, value.im};
}

Scalar Session::scalar(const void* address, Type type) const {
  return scalarsOnDevice ? deviceScalar(address, type) : hostScalar(address, type);
}

Type typeOf(cudaDataType type) {
  switch (type) {
    case CUDA_R_32F: return Type::F32;
    case CUDA_R_64F: return Type::F64;
    case CUDA_C_32F: return Type::C32;
    case CUDA_C_64F: return Type::C64;
    case CUDA_R_16F: return Type::F16;
    case CUDA_R_16BF: return Type::BF16;
    case CUDA_C_16F: return Type::C16;
    case CUDA_C_16BF: return Type::CBF16;
    case CUDA_R_8I: return Type::I8;
    case CUDA_R_8U: return Type::U8;
    case CUDA_R_32I: return Type::I32;
    default: fail(Status::NotSupported, "cudaDataType {} is not supported", static_cast<int>(type));
  }
}

int Version::property(libraryPropertyType type) const {
  require(static_cast<unsigned>(type) <= PATCH_LEVEL, "a known property");
  return type == MAJOR_VERSION ? major : type == MINOR_VERSION ? minor : patch;
}

int runtimeVersion(int major) { return major == 11 ? 11080 : major == 12 ? 12090 : 13000; }

Matrix matrixOf(const void* data, Type type, int64_t rows, int64_t columns, int64_t leading) {
  require(rows >= 0 && columns >= 0, "sizes that are not negative");
  require(leading >= std::max<int64_t>(rows, 1), "a leading dimension of at least the number of rows");
  return {data, type, 1, leading};
}

Region regionOf(const void* data, Type type, int64_t rows, int64_t columns, int64_t leading) {
  matrixOf(data, type, rows, columns, leading);
  return {data, type, rows, columns, leading};
}

Region arrayRegion(const void* data, Type type, int64_t count, int64_t batches) {
  return strided(regionOf(data, type, count, 1, std::max<int64_t>(count, 1)), batches, count);
}

Region strided(Region region, int64_t batches, int64_t stride) {
  require(batches >= 0, "a batch count that is not negative");
  region.batches = batches;
  region.batchStride = stride;
  return region;
}

Region indirect(Region region, int64_t batches) {
  region.indirect = true;
  return strided(region, batches, 0);
}

char operationLetter(int operation) { return letterOf(operation, "NTC", "a known operation"); }
char triangleLetter(int fillMode) { return letterOf(fillMode, "LU", "the lower or the upper triangle"); }
char sideLetter(int side) { return letterOf(side, "LR", "the left or the right side"); }
bool isUnit(int diagonal) { return letterOf(diagonal, "NU", "a unit or a non-unit diagonal") == 'U'; }

Matrix triangleOf(Matrix matrix, int fillMode, math::Structure structure, int64_t band) {
  const bool lower = triangleLetter(fillMode) == 'L';
  matrix.below = lower ? band : 0;
  matrix.above = lower ? 0 : band;
  matrix.structure = structure;
  return matrix;
}

Matrix operandOf(int operation, const void* data, Type type, int64_t rows, int64_t columns, int64_t leading) {
  const char letter = operationLetter(operation);
  if (letter == 'N') return matrixOf(data, type, rows, columns, leading);
  return matrixOf(data, type, columns, rows, leading).transposed(letter == 'C');
}

}  // namespace rewarp::api
