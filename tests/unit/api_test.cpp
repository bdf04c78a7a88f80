#include <gmock/gmock.h>

#include <netgraft/netgraft.hpp>

#include "onnx/io.hpp"
#include "platform/output_file.hpp"
#include "platform/process.hpp"

namespace netgraft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Api : public testing::Test {
 protected:
  Api() {
    write_onnx(parse_onnx_text(R"(<ir_version: 8, opset_import: ["" : 18]>
                                  g (float[N,2] x) => (float[N,2] y) { a = Elu<alpha = 0.5>(x) y = Neg(a) })"),
               file("in.onnx"), {});
  }

  Path file(const char* name) const { return folder_.path() / name; }

  static Strings operators_of(const api::Model& model) {
    Strings ops;
    for (const api::Node& node : model.nodes()) ops.push_back(node.op());
    return ops;
  }

 private:
  ScratchFolder folder_{std::filesystem::temp_directory_path()};
};

TEST_F(Api, SavingSparesWhatWasReadAndWritesThroughALink) {
  const Model model = parse_onnx_text(R"(<ir_version: 8, opset_import: ["" : 18]>
                                         g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) })");
  write_onnx(model, file("target.onnx"), {.external_data = "weights", .external_threshold = 0});
  std::filesystem::create_symlink("target.onnx", file("link.onnx"));
  const api::Model loaded = api::Model::load(file("link.onnx"));
  EXPECT_THAT([&] { loaded.save(file("weights"), {.overwrite = true}); },
              ThrowsMessage<api::Error>(HasSubstr("holds the weights")));
  EXPECT_THAT([&] { loaded.save(""); }, ThrowsMessage<api::Error>(HasSubstr("empty")));
  loaded.save(file("link.onnx"));
  loaded.save(file("link.onnx"));
  EXPECT_TRUE(is_symlink(file("link.onnx")));
  std::filesystem::remove(file("weights"));
  EXPECT_EQ(operators_of(api::Model::load(file("target.onnx"))), Strings{"Add"});
}

TEST_F(Api, SavingForPaddleReplacesOnlyItsOwnFiles) {
  const api::Model model = api::Model::load(file("in.onnx"));
  model.save_paddle(file("paddle"));
  model.save_paddle(file("paddle"));
  write_file(file("paddle/model.pdparams"), "trained");
  EXPECT_THAT([&] { model.save_paddle(file("paddle")); }, ThrowsMessage<api::Error>(HasSubstr("model.pdparams")));
  EXPECT_EQ(FileRange::open(file("paddle/model.pdparams")).read().view, "trained");
  model.save_paddle(file("paddle"), {.overwrite = true});
  EXPECT_NE(FileRange::open(file("paddle/model.pdparams")).read().view, "trained");
}

TEST_F(Api, ConvertsWithTheOptionsOfTheCommand) {
  write_onnx(parse_onnx_text(R"(<ir_version: 8, opset_import: ["" : 18]>
                                g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {0.31, -0.72, 0.57, 0.43}> {
                                  a = MatMul(x, w) y = Elu(a) })"),
             file("in.onnx"), {});
  const api::Report report = api::convert(file("in.onnx"), file("half.onnx"), {{"fp16"}, {"batch-size", 3}, {"check"}});
  EXPECT_TRUE(report.passed);
  EXPECT_THAT(report.json, testing::ContainsRegex(R"("match": ?true)"));
  const api::Model half = api::Model::load(file("half.onnx"), {.optimize = false});
  EXPECT_THAT(*half.inputs().at(0).shape(), ElementsAre(3, 2));
  EXPECT_THAT(operators_of(half), ElementsAre("Cast", "MatMul", "Elu", "Cast"));
  EXPECT_EQ(half.nodes().at(1).outputs().at(0).dtype(), "float16");
  EXPECT_FALSE(api::compare(file("half.onnx"), file("in.onnx"), {{"atol", 0}, {"rtol", 0}}).passed);
}

TEST_F(Api, ExtractsAPart) {
  api::surgeon("extract", {file("in.onnx")}, file("part.onnx"), {{"outputs", "a:auto"}});
  EXPECT_EQ(operators_of(api::Model::load(file("part.onnx"))), Strings{"Elu"});
  EXPECT_THAT(api::inspect(file("part.onnx")).text, HasSubstr("Elu"));
}

TEST_F(Api, RefusesAnOptionThatDoesNotApply) {
  for (const char* option : {"freeze-state", "params-merge", "fp17"}) {
    EXPECT_THAT([&] { api::convert(file("in.onnx"), file("out.onnx"), {{option}}); },
                ThrowsMessage<api::Error>(HasSubstr(option)));
  }
  EXPECT_FALSE(exists(file("out.onnx")));
}

TEST_F(Api, ShowsTheGraph) {
  const api::Model model = api::Model::load(file("in.onnx"));
  const api::Value x = model.inputs().at(0);
  EXPECT_EQ(x.dtype(), "float32");
  EXPECT_THAT(*x.shape(), ElementsAre(-1, 2));
  EXPECT_EQ(model.nodes().at(0).inputs().at(0), x);
  EXPECT_EQ(std::get<double>(model.nodes().at(0).attributes().at("alpha")), 0.5);
  EXPECT_EQ(model.outputs().at(0).second.producer()->op(), "Neg");
}

TEST_F(Api, EditsSurviveSaving) {
  api::Model model = api::Model::load(file("in.onnx"));
  const api::Node elu = model.nodes().at(0);
  const api::Value clipped = model.after(elu).op("Tanh", elu.outputs());
  model.replace(elu.outputs()[0], clipped);
  model.add_output("inner", clipped);
  model.rename("y", "z");
  model.save(file("out.onnx"));
  model.save_paddle(file("paddle"));
  for (const char* name : {"out.onnx", "paddle/inference_model/model.pdmodel"}) {
    const api::Model saved = api::Model::load(file(name));
    EXPECT_THAT(operators_of(saved), testing::Contains("Tanh"));
    EXPECT_THAT(saved.outputs(), ElementsAre(testing::Key("z"), testing::Key("inner")));
  }
}

TEST_F(Api, FailuresAreItsOwnError) {
  EXPECT_THAT([&] { api::Model::load(file("missing.onnx")); }, ThrowsMessage<api::Error>(HasSubstr("missing.onnx")));
  api::Model model = api::Model::load(file("in.onnx"));
  EXPECT_THAT([&] { model.at_end().op("Add", model.inputs()); }, ThrowsMessage<api::Error>(HasSubstr("Add")));
  EXPECT_THROW(model.inputs().at(0).reals(), api::Error);
}

}  // namespace
}  // namespace netgraft
