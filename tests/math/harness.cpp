#include "math/harness.h"

#include <dlfcn.h>

#include <cstring>
#include <stdexcept>

namespace {

void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("the driver gave error " + std::to_string(result));
}

class Context : public testing::Environment {
  void SetUp() override {
    CUcontext context = nullptr;
    ASSERT_TRUE(OK(cuInit(0)) && OK(cuDevicePrimaryCtxRetain(&context, 0)) && OK(cuCtxSetCurrent(context)));
  }
};

const auto* const kContext = testing::AddGlobalTestEnvironment(new Context);

template <class Use>
void withPart(cudaDataType type, const Use& use) {
  switch (type) {
    case CUDA_R_64F: return use(double{});
    case CUDA_R_16F: return use(_Float16{});
    case CUDA_R_8I: return use(int8_t{});
    case CUDA_R_32I: return use(int32_t{});
    case CUDA_R_64I: return use(int64_t{});
    default: return use(float{});
  }
}

// A bfloat16 is the upper half of a float.
void encode(Kind kind, Number number, char* out) {
  withPart(kind.real, [&]<class T>(T) {
    using Step = std::conditional_t<sizeof(T) == 2, float, double>;
    const T parts[] = {static_cast<T>(static_cast<Step>(number.real())),
                       static_cast<T>(static_cast<Step>(number.imag()))};
    std::memcpy(out, reinterpret_cast<const char*>(parts) + sizeof(T) - kind.partBytes, kind.bytes());
  });
}

Number decode(Kind kind, const char* bytes) {
  Number number;
  withPart(kind.real, [&]<class T>(T) {
    T parts[2] = {};
    std::memcpy(reinterpret_cast<char*>(parts) + sizeof(T) - kind.partBytes, bytes, kind.bytes());
    number = {static_cast<double>(parts[0]), static_cast<double>(parts[1])};
  });
  return number;
}

}  // namespace

Numbers randomNumbers(Kind kind, size_t count) {
  static uint32_t state = 1;
  const auto next = [&] {
    state = state * 1664525 + 1013904223;
    return (static_cast<int>(state >> 16) % 17 - 8) / (kind.tolerance == 0 ? 1. : 8.);
  };
  Numbers numbers(count);
  for (Number& number : numbers) number = kind.fit({next(), next()});
  return numbers;
}

Value::Value(Kind kind, Number number) : kind(kind), number(kind.fit(number)) { encode(kind, number, bytes); }
Number Value::read() const { return decode(kind, bytes); }

Array::Array(Kind kind, Numbers values) : kind(kind), host(std::move(values)) {
  std::vector<char> bytes(host.size() * kind.bytes() + 1);
  for (size_t i = 0; i < host.size(); ++i) encode(kind, host[i], &bytes[i * kind.bytes()]);
  CUdeviceptr address = 0;
  check(cuMemAlloc(&address, bytes.size()));
  memory.reset(reinterpret_cast<void*>(address), [address](void*) { cuMemFree(address); });
  check(cuMemcpyHtoD(address, bytes.data(), bytes.size()));
  check(cuCtxSynchronize());
}

Array Array::addresses(int count) const {
  Numbers values;
  for (int i = 0; i < count; ++i)
    values.emplace_back(reinterpret_cast<size_t>(memory.get()) + host.size() / count * i * kind.bytes());
  return {kLong, values};
}

Numbers Array::read() const {
  std::vector<char> bytes(host.size() * kind.bytes() + 1);
  check(cuCtxSynchronize());
  check(cuMemcpyDtoH(bytes.data(), reinterpret_cast<CUdeviceptr>(memory.get()), bytes.size()));
  Numbers numbers(host.size());
  for (size_t i = 0; i < host.size(); ++i) numbers[i] = decode(kind, &bytes[i * kind.bytes()]);
  return numbers;
}

testing::AssertionResult isClose(const Numbers& got, const Numbers& wanted, double tolerance) {
  if (got.size() != wanted.size()) return testing::AssertionFailure() << got.size() << " values, not " << wanted.size();
  double scale = 1;
  for (const Number value : wanted) scale = std::fmax(scale, std::abs(value));
  constexpr size_t kShown = 4;
  size_t wrong = 0;
  testing::Message first;
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isnan(wanted[i].real()) ? std::isnan(got[i].real()) : std::abs(got[i] - wanted[i]) <= tolerance * scale)
      continue;
    if (++wrong <= kShown) first << "; [" << i << "] is " << got[i] << ", not " << wanted[i];
  }
  if (wrong == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << wrong << " of " << got.size() << " are off by over " << tolerance * scale
                                     << first;
}

Element applied(int operation, Element a) {
  if (operation == 0) return a;
  return [=](int i, int j) { return operation == 2 ? std::conj(a(j, i)) : a(j, i); };
}

Element view(Numbers values, int leading, int operation, int offset) {
  return applied(operation, [=](int i, int j) { return values.at(offset + i + j * leading); });
}

Element times(Element a, Element b, int depth) {
  return [=](int i, int j) {
    Number sum;
    for (int k = 0; k < depth; ++k) sum += a(i, k) * b(k, j);
    return sum;
  };
}

Numbers tabulate(int rows, int columns, const Element& element) {
  return updated(Numbers(rows * columns), rows, columns, rows, 1, element, 0);
}

Number identity(int i, int j) { return i == j; }

Numbers updated(Numbers before, int m, int n, int leading, Number alpha, const Element& product, Number beta,
                int offset) {
  for (int j = 0; j < n; ++j) {
    for (int i = 0; i < m; ++i) {
      Number& value = before.at(offset + i + j * leading);
      value = alpha * product(i, j) + (beta == 0. ? 0 : beta * value);
    }
  }
  return before;
}

void* symbol(const std::string& name) {
  void* address = dlsym(RTLD_DEFAULT, name.c_str());
  if (address == nullptr) throw std::runtime_error("no library has " + name);
  return address;
}

std::string shown(const Value& value) { return testing::PrintToString(value.number); }

Outcome outcomeOf(int status, const std::string& name, std::initializer_list<std::string> arguments) {
  std::string list;
  for (const std::string& argument : arguments) list += (list.empty() ? "" : ", ") + argument;
  return {status, name + "(" + list + ")"};
}

bool succeeded(int status, const char* source, const char* file, int line) {
  if (status != 0) ADD_FAILURE_AT(file, line) << source << " gave " << status;
  return status == 0;
}

std::function<void()> capture(const std::function<void(CUstream)>& work) {
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  work(stream);
  check(cuStreamEndCapture(stream, &graph));
  check(cuGraphInstantiate(&executable, graph, 0));
  check(cuGraphDestroy(graph));
  const std::shared_ptr<CUgraphExec_st> owner(executable, cuGraphExecDestroy);
  return [=] { check(cuGraphLaunch(owner.get(), stream)); };
}
