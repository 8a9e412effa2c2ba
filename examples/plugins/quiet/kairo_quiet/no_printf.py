"""Runs in a process of its own, on an `LlvmModule`."""


def run(module):
    for function in module.definitions:
        for call in [call for call in function.instructions() if call.callee == "vprintf"]:
            if call.users:
                module.remark(f"left a printf in {function.name}: its result is used")
            else:
                call.erase()
                module.remark(f"removed a printf from {function.name}")
