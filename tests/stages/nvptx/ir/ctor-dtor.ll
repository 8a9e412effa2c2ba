; CHECK-NOT: @llvm.global_ctors
; CHECK: define ptx_kernel void @"nvptx$device$init"()
; CHECK: define ptx_kernel void @"nvptx$device$fini"()
; REMARK: nvptx$device$init calls one, two, three
; REMARK: nvptx$device$fini calls two, one
; RESULT: 123 123

@digits = addrspace(1) global i32 0
@llvm.global_ctors = appending global [3 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 9, ptr @two, ptr null },
  { i32, ptr, ptr } { i32 9, ptr @three, ptr null },
  { i32, ptr, ptr } { i32 1, ptr @one, ptr null }]
@llvm.global_dtors = appending global [2 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 1, ptr @one, ptr null },
  { i32, ptr, ptr } { i32 2, ptr @two, ptr null }]

define internal void @append(i32 %digit) {
  %old = load volatile i32, ptr addrspace(1) @digits
  %shifted = mul i32 %old, 10
  %new = add i32 %shifted, %digit
  store volatile i32 %new, ptr addrspace(1) @digits
  ret void
}

define internal void @one() {
  call void @append(i32 1)
  ret void
}

define internal void @two() {
  call void @append(i32 2)
  ret void
}

define internal void @three() {
  call void @append(i32 3)
  ret void
}

define ptx_kernel void @kernel(ptr %out) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %digits = load i32, ptr addrspace(1) @digits
  %to = getelementptr i32, ptr %out, i32 %t
  store i32 %digits, ptr %to
  ret void
}
