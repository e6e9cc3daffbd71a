#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <typeindex>
#include <unordered_set>
#include <vector>

#include "driver/runtime/driver.h"
#include "support/handles.h"

namespace rewarp::runtime {

class Stream;
struct Marker;

/// One life of a context. Resetting a primary context ends this object and gives its handle to a new one.
class Context final : public Object {
 public:
  static constexpr const char* kNoun = "context";
  enum class Kind : uint8_t { Primary, Created };
  using Streams = std::vector<std::shared_ptr<Stream>>;

  /// What the application may set and read back, with CUDA's defaults.
  struct Settings {
    std::atomic<unsigned> flags = 0, cacheConfig = 0;
    std::atomic<size_t> stackBytes = 1024, printfBytes = 8 << 20, heapBytes = 8 << 20;
    std::atomic<size_t> synchronizationDepth = 2, pendingLaunches = 2048;
    std::atomic<size_t> fetchGranularity = 64, persistingCacheBytes = 0;
  };

  /// A value that NVIDIA's runtime keeps in the context.
  struct Stored {
    void* value;
    void (*destroy)(Handle context, void* key, void* value);
  };

  /// State that another part keeps for each context. It is destroyed when the context ends, after all its work.
  class Extension {
   public:
    virtual ~Extension() = default;
    /// The application has just waited for some of the context's work.
    virtual void synchronized() {}
  };

  /// Both are dormant until `activate`. The second continues a primary context.
  Context(Device& device, Kind kind);
  Context(Device& device, Handle handle);

  void activate();
  /// Waits for the context's work, and frees all that it owns.
  void end();

  Device& device() const { return device_; }
  Kind kind() const { return kind_; }
  /// Unlike the handle, it differs for each life.
  uint64_t id() const { return id_; }
  bool active() const { return state_ == State::Active; }
  bool ended() const { return state_ == State::Ended; }
  Settings& settings() { return settings_; }

  /// Throws unless it is active and none of its kernels has failed.
  void check() const;
  /// The failure of a kernel is sticky: every later `check` throws it.
  void poison(const Error& error);
  /// Also sees a failure that nobody has waited for yet. It uses no device, so a host callback may ask.
  Status failure() const;

  std::shared_ptr<Stream> legacyStream() const;
  std::shared_ptr<const Streams> streams() const;
  void addStream(std::shared_ptr<Stream> stream);
  /// Forgets destroyed streams whose work is done.
  void reapStreams();

  /// All later work waits for the marker, in streams yet to be created too.
  void makeWait(const Marker& marker);

  /// Waits for all streams. A kernel's failure is kept for the next `check`.
  void wait();
  /// Does what follows a wait by the application, such as printing the kernels' output, and then `check`.
  void finishSynchronization();

  /// Each runs outside all streams, and returns when it is done.
  void copyNow(const device::Copy& copy);
  void fillNow(const device::Fill& fill);

  /// Publishes an object whose handle lasts until `disown` or the end of the context.
  void adopt(std::shared_ptr<Object> object);
  void disown(const Object& object);

  /// Constructed from the context when first asked for.
  template <class T>
  std::shared_ptr<T> extension() {
    const auto create = [](Context& context) -> std::shared_ptr<Extension> { return std::make_shared<T>(context); };
    return std::static_pointer_cast<T>(extension(typeid(T), create));
  }

  void store(void* key, const Stored& stored);
  void forget(void* key);
  std::optional<void*> recall(void* key) const;

  /// Each returns whether it changed anything.
  bool addPeer(const Context& peer);
  bool removePeer(const Context& peer);

 private:
  enum class State : uint8_t { Dormant, Active, Ended };

  std::shared_ptr<Extension> extension(std::type_index type, std::shared_ptr<Extension> (*create)(Context&));
  std::shared_ptr<device::Queue> ownQueue();
  void destroyStoredValues();

  Device& device_;
  const Kind kind_;
  const uint64_t id_;
  Settings settings_;
  std::atomic<State> state_ = State::Dormant;
  std::atomic<Status> failure_ = Status::Ok;

  mutable std::mutex mutex_;
  std::string failureMessage_;
  std::shared_ptr<const Streams> streams_ = std::make_shared<Streams>();  // The legacy stream comes first.
  std::vector<std::shared_ptr<const Marker>> awaited_;
  std::shared_ptr<device::Queue> ownQueue_;
  std::unordered_set<Handle> owned_;
  std::unordered_set<uint64_t> peers_;
  std::map<void*, Stored> stored_;

  std::recursive_mutex extensionMutex_;  // One extension's constructor may ask for another.
  std::map<std::type_index, std::shared_ptr<Extension>> extensions_;
};

std::vector<std::shared_ptr<Context>> activeContexts();
uint64_t newContextId();

}  // namespace rewarp::runtime
