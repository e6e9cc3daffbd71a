#pragma once

#include <cuda.h>
#include <gtest/gtest.h>
#include <library_types.h>

#include <complex>
#include <functional>
#include <memory>
#include <string>
#include <vector>

// Every test calls public functions only, and compares with plain loops over complex doubles.

using Number = std::complex<double>;
using Numbers = std::vector<Number>;
using Element = std::function<Number(int i, int j)>;

struct Kind {
  char letter;
  cudaDataType type, real;
  int partBytes;
  double tolerance;

  bool complex() const { return type != real; }
  int bytes() const { return partBytes * (complex() ? 2 : 1); }
  Kind part() const { return {letter, real, real, partBytes, tolerance}; }
  /// Drops what the type cannot hold.
  Number fit(Number value) const { return complex() ? value : value.real(); }
};

inline constexpr Kind kS{'S', CUDA_R_32F, CUDA_R_32F, 4, 2e-5}, kD{'D', CUDA_R_64F, CUDA_R_64F, 8, 1e-12};
inline constexpr Kind kC{'C', CUDA_C_32F, CUDA_R_32F, 4, 2e-5}, kZ{'Z', CUDA_C_64F, CUDA_R_64F, 8, 1e-12};
inline constexpr Kind kH{'H', CUDA_R_16F, CUDA_R_16F, 2, 2e-3}, kB{'B', CUDA_R_16BF, CUDA_R_16BF, 2, 1e-2};
inline constexpr Kind kHalfComplex{'K', CUDA_C_16F, CUDA_R_16F, 2, 1e-2};
inline constexpr Kind kByte{'b', CUDA_R_8I, CUDA_R_8I, 1, 0}, kInt{'i', CUDA_R_32I, CUDA_R_32I, 4, 0};
inline constexpr Kind kLong{'l', CUDA_R_64I, CUDA_R_64I, 8, 0};
inline constexpr Kind kFourKinds[] = {kS, kD, kC, kZ};

/// Multiples of 1/8 in [-1, 1], which every floating type holds exactly, or small integers.
Numbers randomNumbers(Kind kind, size_t count);

/// A scalar in host memory.
struct Value {
  Value(Kind kind, Number number = 0);
  Number read() const;

  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(bytes);
  }

  Kind kind;
  Number number;
  alignas(16) mutable char bytes[16];
};

/// An array in device memory. `host` is what it held at first.
struct Array {
  Array(Kind kind, Numbers values);
  static Array random(Kind kind, size_t count) { return {kind, randomNumbers(kind, count)}; }
  static Array ofNaNs(Kind kind, size_t count) { return {kind, Numbers(count, kind.fit({NAN, NAN}))}; }
  static Array ofIntegers(const std::vector<int>& values, Kind kind = kInt) {
    return {kind, Numbers(values.begin(), values.end())};
  }
  /// The addresses of `count` parts of this array.
  Array addresses(int count) const;

  /// Waits for the device.
  Numbers read() const;

  template <class T>
  operator T*() const {
    return static_cast<T*>(memory.get());
  }

  Kind kind;
  Numbers host;
  std::shared_ptr<void> memory;
};

/// Relative to the largest wanted value. A NaN matches only a NaN.
testing::AssertionResult isClose(const Numbers& got, const Numbers& wanted, double tolerance);
inline testing::AssertionResult holds(const Array& array, const Numbers& wanted) {
  return isClose(array.read(), wanted, array.kind.tolerance);
}

/// A column-major matrix, after cuBLAS's operation 0, 1 or 2.
Element view(Numbers values, int leading, int operation = 0, int offset = 0);
Element applied(int operation, Element a);
Element times(Element a, Element b, int depth);
Numbers tabulate(int rows, int columns, const Element& element);
Number identity(int i, int j);

/// `before`, with the elements of an m by n matrix replaced by alpha product + beta before.
Numbers updated(Numbers before, int m, int n, int leading, Number alpha, const Element& product, Number beta,
                int offset = 0);

void* symbol(const std::string& name);

inline void* passed(const Array& array) { return array; }
inline void* passed(const Value& value) { return value; }
template <class T>
T passed(T plain) {
  return plain;
}

inline std::string shown(const Array& array) { return "[" + std::to_string(array.host.size()) + "]"; }
inline std::string shown(const void* pointer) { return pointer != nullptr ? "pointer" : "null"; }
inline std::string shown(long long number) { return std::to_string(number); }
std::string shown(const Value& value);

/// A library's status, and the call that gave it.
struct Outcome {
  operator int() const { return status; }

  int status;
  std::string call;
};

Outcome outcomeOf(int status, const std::string& name, std::initializer_list<std::string> arguments);

/// Calls the function whose name has the kind's letter in place of a `?`.
template <class... Arguments>
Outcome call(std::string name, Kind kind, const Arguments&... arguments) {
  if (const size_t place = name.find('?'); place != std::string::npos) name[place] = kind.letter;
  const auto function = reinterpret_cast<int (*)(decltype(passed(arguments))...)>(symbol(name));
  return outcomeOf(function(passed(arguments)...), name, {shown(arguments)...});
}

/// Captures what `work` puts on a new stream, and gives a function that launches it.
std::function<void()> capture(const std::function<void(CUstream)>& work);

/// Fails the test, which goes on, unless the status is success.
bool succeeded(int status, const char* source, const char* file, int line);
inline bool succeeded(const Outcome& outcome, const char* /*source*/, const char* file, int line) {
  return succeeded(outcome.status, outcome.call.c_str(), file, line);
}

#define OK(...) succeeded(__VA_ARGS__, #__VA_ARGS__, __FILE__, __LINE__)
