#pragma once

#include <mutex>
#include <optional>
#include <stdexcept>
#include <vector>

#include "math/rocm/installation.h"
#include "math/rocm/interface.h"
#include "math/stream.h"

namespace rewarp::math::rocm {

/// Ends an attempt whose operands are still as they were.
struct Declined : std::runtime_error {
  using runtime_error::runtime_error;
};

enum class Outcome : uint8_t { Done, Declined, Failed };

/// Declined is for the statuses that a library gives before it starts work.
Outcome outcomeOf(rocblas_status status);
Outcome outcomeOf(hipblasStatus_t status);
Outcome outcomeOf(rocsparse_status status);

/// The use of one library on one stream, for one operation.
class Session {
 public:
  template <class T>
  using Given = std::type_identity_t<T>;

  Session(Stream stream, Part part, const Library& library, const device::Loan& loan)
      : stream_(stream), part_(part), library_(library), loan_(loan) {}
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  hipStream_t hipStream() const { return static_cast<hipStream_t>(loan_.stream); }
  const device::Loan& loan() const { return loan_; }

  /// The use of another library, on the same stream.
  Session with(Part part) const;

  /// For a call that changes no operand, or that can be done again. Any failure is Declined.
  template <class Result, class... Parameters>
  void prepare(Function<Result(Parameters...)> function, Given<Parameters>... arguments) {
    const Result status = addressOf(function)(arguments...);
    conclude(nameOf(function), static_cast<int>(status), status == Result{} ? Outcome::Done : Outcome::Declined);
  }

  /// For a call that may have changed its operands by the time that it fails.
  template <class Result, class... Parameters>
  void run(Function<Result(Parameters...)> function, Given<Parameters>... arguments) {
    const Result status = addressOf(function)(arguments...);
    if constexpr (requires { outcomeOf(status); }) {
      conclude(nameOf(function), static_cast<int>(status), outcomeOf(status));
    } else {
      conclude(nameOf(function), static_cast<int>(status), status == Result{} ? Outcome::Done : Outcome::Failed);
    }
  }

  /// An object that is destroyed with the session.
  template <class Result, class Object, class... Parameters>
  Object make(Function<Result(Object*, Parameters...)> create, Function<Result(Object)> destroy,
              Given<Parameters>... arguments) {
    const auto destructor = addressOf(destroy);
    Object object = nullptr;
    prepare(create, &object, arguments...);
    destructors_.emplace_back([=] { destructor(object); });
    return object;
  }

  /// The library's handle for this stream, which holds workspace and is kept. No other thread has it meanwhile.
  template <class Result, class Handle, class... Parameters>
  Handle handle(Function<Result(Handle*, Parameters...)> create, Given<Parameters>... arguments) {
    void*& kept = lockHandle();
    if (kept == nullptr) {
      Handle made = nullptr;
      prepare(create, &made, arguments...);
      kept = made;
    }
    return static_cast<Handle>(kept);
  }

 private:
  template <class Signature>
  static std::string nameOf(Function<Signature> function) {
    return std::string(function.head) + function.letter + function.tail;
  }

  template <class Signature>
  Signature* addressOf(Function<Signature> function) const {
    return reinterpret_cast<Signature*>(find(nameOf(function)));
  }

  void* find(const std::string& name) const;
  static void conclude(const std::string& name, int status, Outcome outcome);
  void*& lockHandle();

  const Stream stream_;
  const Part part_;
  const Library& library_;
  const device::Loan loan_;
  std::unique_lock<std::mutex> handleLock_;
  std::vector<std::function<void()>> destructors_;
};

/// Calls `work` if the stream is an AMD GPU's and not being captured, and the library works there. Returns whether it
/// ran to its end.
bool attempt(Stream stream, Part part, const std::function<void(Session&)>& work);

/// Alpha and beta as ROCm takes them: of one type, and both on the host or both on the device.
class Factors {
 public:
  static std::optional<Factors> of(Type type, const Scalar& alpha, const Scalar& beta);

  bool onDevice() const { return addresses_[0] != nullptr; }
  const void* alpha() const { return onDevice() ? addresses_[0] : &values_[0]; }
  const void* beta() const { return onDevice() ? addresses_[1] : &values_[1]; }

 private:
  const void* addresses_[2] = {};
  Complex<double> values_[2] = {};
};

/// rocBLAS's handle, which rocSOLVER takes too.
rocblas_handle blasHandle(Session& session, bool factorsOnDevice = false);

// From the letters of BLAS.
inline rocblas_operation operationOf(char letter) {
  return letter == 'N'   ? rocblas_operation_none
         : letter == 'T' ? rocblas_operation_transpose
                         : rocblas_operation_conjugate_transpose;
}
inline rocblas_fill fillOf(char letter) { return letter == 'L' ? rocblas_fill_lower : rocblas_fill_upper; }
inline rocblas_side sideOf(char letter) { return letter == 'L' ? rocblas_side_left : rocblas_side_right; }

}  // namespace rewarp::math::rocm
