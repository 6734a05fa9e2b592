#include "cluster/wire.h"

namespace norma::cluster {
namespace {

struct MatrixOnWire {
  gguf::TensorType type;
  int inputs;
  int outputs;
  int count;
  size_t stride;
  std::optional<size_t> tensor;  // Without one, its bytes follow.
  size_t offset;
};

size_t extent_of(const plan::Matrix& matrix) {
  return (matrix.count - 1) * matrix.stride + matrix.outputs * matrix.row_bytes();
}

/// Whether its type is known, and its extent can be computed.
bool is_possible(const plan::Matrix& matrix) {
  constexpr size_t most_bytes = size_t{1} << 60;
  const gguf::TensorType type = gguf::type_numbered(static_cast<uint32_t>(matrix.type));
  return gguf::tensor_bytes(type, {matrix.inputs, matrix.outputs, matrix.count}) < most_bytes &&
         matrix.stride < most_bytes / matrix.count;
}

}  // namespace

void Writer::append(const void* data, size_t size) {
  const auto* first = static_cast<const std::byte*>(data);
  bytes_.insert(bytes_.end(), first, first + size);
}

void Writer::write(const plan::Matrix& matrix) {
  MatrixOnWire shape{matrix.type, matrix.inputs, matrix.outputs, matrix.count, matrix.stride};
  if (const gguf::Tensor* tensor = origins_ ? origins_->find(matrix) : nullptr) {
    shape.tensor = tensor - file_->tensors().data();
    shape.offset = matrix.data - tensor->data.data();
  }
  write(shape);
  if (!shape.tensor) append(matrix.data, extent_of(matrix));
}

void Reader::take(void* data, size_t size) {
  if (size > rest_.size()) refuse();
  if (size > 0) std::memcpy(data, rest_.data(), size);
  rest_ = rest_.subspan(size);
}

void Reader::read(plan::Matrix& matrix) {
  const auto shape = next<MatrixOnWire>();
  matrix = {shape.type, shape.inputs, shape.outputs, shape.count, shape.stride};
  if (!is_possible(matrix)) refuse();
  if (shape.tensor) {
    if (file_ == nullptr || *shape.tensor >= file_->tensors().size()) refuse();
    const gguf::Tensor& tensor = file_->tensors()[*shape.tensor];
    if (tensor.type != matrix.type || shape.offset > tensor.data.size() ||
        extent_of(matrix) > tensor.data.size() - shape.offset)
      refuse();
    matrix.data = tensor.data.data() + shape.offset;
    return;
  }
  if (extent_of(matrix) > rest_.size()) refuse();
  const auto room = std::make_shared<plan::Floats>(extent_of(matrix) / sizeof(float) + 1);
  take(room->data(), extent_of(matrix));
  matrix.data = std::as_bytes(std::span(*room)).data();
  own_weights_.push_back(room);
}

void send_plan(Network& network, int to, const plan::Plan& plan) {
  Writer writer(plan.file.get());
  writer.write(plan);
  network.send(to, writer.bytes());
}

plan::Plan receive_plan(Network& network, int from, std::shared_ptr<const gguf::File> file) {
  std::vector<std::byte> bytes;
  network.receive(from, bytes);
  Reader reader(bytes, file.get());
  auto plan = reader.next<plan::Plan>();
  plan.own_weights = reader.own_weights();
  plan.file = std::move(file);
  return plan;
}

}  // namespace norma::cluster
