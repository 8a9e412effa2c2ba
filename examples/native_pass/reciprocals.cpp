// Turns each division by a constant into a product. That is quicker, and may change the last bit.
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Passes/PassBuilder.h>
#if __has_include(<llvm/Plugins/PassPlugin.h>)  // from LLVM 22 on
#include <llvm/Plugins/PassPlugin.h>
#else
#include <llvm/Passes/PassPlugin.h>
#endif

using namespace llvm;

struct Reciprocals : PassInfoMixin<Reciprocals> {
  PreservedAnalyses run(Function& function, FunctionAnalysisManager&) {
    for (Instruction& division : make_early_inc_range(instructions(function))) {
      if (division.getOpcode() != Instruction::FDiv || !isa<Constant>(division.getOperand(1))) continue;
      IRBuilder<> builder(&division);
      Value* reciprocal = builder.CreateFDiv(ConstantFP::get(division.getType(), 1), division.getOperand(1));
      division.replaceAllUsesWith(builder.CreateFMulFMF(division.getOperand(0), reciprocal, &division));
      division.eraseFromParent();
      errs() << "replaced a division in " << function.getName() << "\n";
    }
    return PreservedAnalyses::none();
  }
};

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "reciprocals", "1", [](PassBuilder& builder) {
            builder.registerPipelineParsingCallback([](StringRef name, FunctionPassManager& passes, auto) {
              if (name == "reciprocals") passes.addPass(Reciprocals());
              return name == "reciprocals";
            });
          }};
}
