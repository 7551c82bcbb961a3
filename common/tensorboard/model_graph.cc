#include "common/tensorboard/model_graph.h"

#include <string>
#include <vector>

namespace gradwire {
namespace {

void AddNode(tensorboard::Graph& graph, const std::string& name, const std::string& op,
             const std::vector<std::string>& inputs, const std::vector<int64_t>& shape) {
  tensorboard::Graph::Node& node = *graph.add_nodes();
  node.set_name(name);
  node.set_op(op);
  node.mutable_inputs()->Add(inputs.begin(), inputs.end());
  auto& output = *(*node.mutable_attributes())["_output_shapes"].mutable_list()->add_shapes();
  for (const int64_t size : shape) output.add_dimensions()->set_size(size);
}

}  // namespace

tensorboard::Graph ModelGraph(const wire::JobSpec& job) {
  tensorboard::Graph graph;
  std::vector<std::string> inputs;
  auto tensor = job.tensors().begin();
  for (const wire::JobSpec::Layer& layer : job.layers()) {
    for (int i = 0; i < layer.tensors(); ++i, ++tensor) {
      inputs.push_back(layer.name() + "/" + tensor->name().substr(tensor->name().rfind('.') + 1));
      AddNode(graph, inputs.back(), "Parameter", {},
              {tensor->shape().begin(), tensor->shape().end()});
    }
    std::vector<int64_t> shape = {job.config().batch_size()};
    shape.insert(shape.end(), layer.output().begin(), layer.output().end());
    const std::string name = layer.name() + (layer.tensors() > 0 ? "/" + layer.kind() : "");
    AddNode(graph, name, layer.kind(), inputs, shape);
    inputs = {name};
  }
  AddNode(graph, "labels", "Input", {}, {job.config().batch_size()});
  inputs.emplace_back("labels");
  AddNode(graph, "loss", "SoftmaxCrossEntropy", inputs, {});
  return graph;
}

}  // namespace gradwire
