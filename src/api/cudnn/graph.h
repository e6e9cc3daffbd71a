#pragma once

#include <cstring>
#include <map>

#include "api/cudnn/library.h"

namespace rewarp::api {

class Program;

/// The content of a backend descriptor. One that another refers to is copied, so the caller may destroy it.
struct Node {
  struct Attribute {
    cudnnBackendAttributeType_t type{};
    int64_t count = 0;
    std::vector<std::byte> bytes;
    std::vector<std::shared_ptr<const Node>> nodes;
  };

  /// Throws unless the attribute has been set.
  const Attribute& attribute(int name) const;
  const Node& child(int name) const;
  /// A float or a double.
  double real(int name, double otherwise) const;

  template <class T>
  std::vector<T> list(int name) const {
    const Attribute& found = attribute(name);
    require(found.bytes.size() == found.count * sizeof(T), "an attribute of the documented type");
    std::vector<T> values(found.count);
    if (found.count > 0) std::memcpy(values.data(), found.bytes.data(), found.bytes.size());
    return values;
  }

  template <class T>
  T value(int name) const {
    require(attribute(name).count == 1, "an attribute with one element");
    return list<T>(name)[0];
  }

  template <class T>
  T value(int name, T otherwise) const {
    return attributes.contains(name) ? value<T>(name) : otherwise;
  }

  cudnnBackendDescriptorType_t type{};
  bool finalized = false;
  std::map<int, Attribute> attributes;
  std::shared_ptr<const Program> program;  ///< Of an operation graph, and of all that is derived from one.
};

/// Throws unless a descriptor of this kind takes the attribute, and we honour it or may ignore it.
void checkSettable(const Node& node, int name, cudnnBackendAttributeType_t type, int64_t count);
/// Throws unless every attribute that has no default has been set.
void checkComplete(const Node& node);

/// A graph of convolutions, matrix products and pointwise operations, which run one after the other.
class Program {
 public:
  using Addresses = std::map<int64_t, void*>;  ///< By the tensors' unique ids.

  /// Throws NotSupported if the graph holds anything else.
  explicit Program(const Node& graph);

  /// The virtual tensors live there.
  int64_t workspaceBytes() const { return workspaceBytes_; }
  void run(math::Stream stream, Addresses addresses, void* workspace) const;

  struct Step {
    std::vector<int64_t> ids;     ///< The result's is first.
    std::vector<Tensor> tensors;  ///< In the same order.
    std::function<void(math::Stream, const std::vector<Tensor>&)> run;
  };

 private:
  Step stepFor(const Node& operation);
  Step stepOver(const Node& operation, std::initializer_list<int> names);
  Step convolution(const Node& operation, math::Convolution::Pass pass, std::initializer_list<int> tensors,
                   int descriptor, int alpha, int beta);
  Step pointwise(const Node& operation);
  Step matmul(const Node& operation);

  std::vector<Step> steps_;
  std::map<int64_t, int64_t> virtualOffsets_;
  int64_t workspaceBytes_ = 0;
};

}  // namespace rewarp::api
