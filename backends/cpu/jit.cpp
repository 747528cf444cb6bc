#include "backends/cpu/jit.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include <llvm/AsmParser/Parser.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include "backends/cpu/vector_math.h"
#include "fusible/diagnostic.h"

namespace fusible::cpu {
namespace {

// The generator has already vectorised, shared and hoisted. The full pipeline would take far longer to add little.
constexpr std::string_view pipeline =
    "always-inline,function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm))";

void check(llvm::Error failure) {
  if (failure) throw Error(llvm::toString(std::move(failure)));
}

template <class T>
T check(llvm::Expected<T> result) {
  check(result.takeError());
  return std::forward<T>(*result);
}

llvm::orc::JITTargetMachineBuilder host_target() {
  static std::once_flag initialised;
  std::call_once(initialised, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });
  const Processor& host = host_processor();
  llvm::orc::JITTargetMachineBuilder target{llvm::Triple(host.triple)};
  target.setCPU(host.name).addFeatures(host.features);
  target.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
  target.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return target;
}

std::unique_ptr<llvm::Module> parse(const std::string& text, std::string_view name, llvm::LLVMContext& context) {
  std::string problems;
  llvm::raw_string_ostream report(problems);
  llvm::SMDiagnostic diagnostic;
  std::unique_ptr<llvm::Module> module = llvm::parseAssembly({text, name}, diagnostic, context);
  if (!module) diagnostic.print(nullptr, report, false);
  if (!module || llvm::verifyModule(*module, &report)) throw Error(llvm::StringRef(problems).rtrim().str());
  return module;
}

void optimise(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(calls);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  llvm::ModulePassManager passes;
  check(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

thread_local bool met_index_fault = false;
void note_index_fault() { met_index_fault = true; }

// Never destroyed: kernels may be static too.
llvm::orc::LLJIT& linker() {
  static llvm::orc::LLJIT* const jit = check(llvm::orc::LLJITBuilder()
                                                 .setJITTargetMachineBuilder(host_target())
                                                 .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                                                 .create())
                                           .release();
  return *jit;
}

}  // namespace

bool Processor::has(std::string_view feature) const {
  return std::ranges::binary_search(features, "+" + std::string(feature));
}

const Processor& host_processor() {
  static const Processor host = [] {
    Processor found{.triple = llvm::sys::getProcessTriple(), .name = llvm::sys::getHostCPUName().str()};
    for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
      found.features.push_back((feature.second ? "+" : "-") + feature.first().str());
    }
    std::ranges::sort(found.features);
    return found;
  }();
  return host;
}

std::string_view llvm_version() { return LLVM_VERSION_STRING; }

std::string compile(const std::string& text, std::string_view name) {
  const std::unique_ptr<llvm::TargetMachine> machine = check(host_target().createTargetMachine());
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = parse(text, name, context);
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  optimise(*module, *machine);
  call_vector_math(*module, host_processor());
  return check(llvm::orc::SimpleCompiler(*machine)(*module))->getBuffer().str();
}

LoadedCode load(const std::string& object, std::span<const std::string> entries) {
  static std::atomic<std::size_t> loads;
  llvm::orc::JITDylib& library = check(linker().createJITDylib(std::to_string(loads++)));
  const auto unload = [](llvm::orc::JITDylib* loaded) {
    llvm::consumeError(linker().getExecutionSession().removeJITDylib(*loaded));
  };
  LoadedCode code{.library = {&library, unload}};
  check(library.define(llvm::orc::absoluteSymbols(
      {{linker().mangleAndIntern(index_fault_symbol), llvm::orc::ExecutorSymbolDef::fromPtr(&note_index_fault)}})));
  library.addGenerator(check(llvm::orc::DynamicLibrarySearchGenerator::Load(vector_math_library, /*GlobalPrefix=*/0)));
  check(linker().addObjectFile(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
  for (const std::string& entry : entries)
    code.entries.push_back(check(linker().lookup(library, entry)).toPtr<Entry>());
  return code;
}

bool take_index_fault() { return std::exchange(met_index_fault, false); }

}  // namespace fusible::cpu
