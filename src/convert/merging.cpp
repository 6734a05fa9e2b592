#include "convert/merging.h"

#include "base/error.h"
#include "convert/stream.h"

namespace norma::convert {
namespace {

Target joined_by_rows(Target stack) {
  gguf::Shape& shape = stack.tensor.shape;
  if (shape.size() != 3) fail("the parts of '{}' should be matrices", stack.tensor.name);
  shape = {shape[0], shape[1] * shape[2]};
  return stack;
}

Target sum_of_products(const Target& stack) {
  constexpr int64_t most_values = 1 << 24;
  const gguf::Tensor& tensor = stack.tensor;
  if (tensor.type != gguf::TensorType::F32 || tensor.shape.size() != 2 || tensor.shape[1] % 2 != 0 ||
      tensor.elements() > most_values)
    fail("the parts of '{}' should be pairs of vectors", tensor.name);
  std::vector<float> members(tensor.elements());
  std::get<OutputTensor::ReadValues>(output_for(stack).read)(0, members);

  const size_t size = tensor.shape[0];
  const auto sums = std::make_shared<std::vector<float>>(size);
  for (size_t pair = 0; pair < members.size(); pair += 2 * size) {
    for (size_t i = 0; i < size; ++i) (*sums)[i] += members[pair + i] * members[pair + size + i];
  }
  Target target = target_of_values(tensor.name, *sums);
  target.own_values = sums;
  return target;
}

}  // namespace

Target merged(Target stack, models::Mapping::Merge how) {
  return how == models::Mapping::Merge::Rows ? joined_by_rows(std::move(stack)) : sum_of_products(stack);
}

}  // namespace norma::convert
