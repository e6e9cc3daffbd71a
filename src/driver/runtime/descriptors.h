#pragma once

#include <any>
#include <map>
#include <mutex>

#include "driver/runtime/texture.h"

namespace rewarp::runtime {

/// A context's texture and surface objects. The handle of each is the address of its descriptor in device memory.
class Descriptors final : public Context::Extension {
 public:
  explicit Descriptors(Context& context) : context_(context) {}

  /// `origin` is whatever the caller wants back from `originOf`.
  Address add(ptx::ImageDescriptor descriptor, std::any origin = {});
  /// Work that is already in a stream may still use it. An unknown handle is ignored, as by NVIDIA's driver.
  void remove(Address handle);
  /// Empty for an unknown handle.
  std::any originOf(Address handle);

 private:
  void reclaim();
  Address srgbAddress();

  Context& context_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Storage>> chunks_;
  std::unique_ptr<Storage> srgb_;
  std::map<Address, std::any> live_;
  std::vector<Address> free_, retired_;
};

/// What the application has said about a reference.
struct Binding {
  std::optional<Image> image;
  Sampling sampling{.modes = {ptx::AddressMode::Clamp, ptx::AddressMode::Clamp, ptx::AddressMode::Clamp}};
  Format format = Format::of(0x20, 1);
  Handle array = 0, mipmap = 0;
  /// Of linear memory, whose format may be set after it is bound.
  Address address = 0;
  size_t bytes = 0;
};

/// A .texref or .surfref: a name in a module, which each launch sees as it was bound at that moment.
class Reference final : public Object {
 public:
  static constexpr const char* kNoun = "texture or surface reference";

  Reference(Context& context, bool isSurface) : context_(share(context)), isSurface_(isSurface) {}

  bool isSurface() const { return isSurface_; }
  Binding binding();
  /// Keeps the old binding if `change` throws.
  void rebind(const std::function<void(Binding&)>& change);
  Address descriptor();
  void destroy();

 private:
  void dropDescriptor();

  const std::shared_ptr<Context> context_;
  const bool isSurface_;
  std::mutex mutex_;
  Binding binding_;
  Address descriptor_ = 0;
};

}  // namespace rewarp::runtime
