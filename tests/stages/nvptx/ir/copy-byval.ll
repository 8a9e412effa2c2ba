; EARLY
; CHECK: define ptx_kernel void @kernel({{.*}}byval(%pair){{.*}}byval(%pair)
; CHECK: alloca %pair
; CHECK: @llvm.memcpy{{.*}}%written
; CHECK-NOT: alloca
; CHECK-LABEL: @leak(
; CHECK: alloca %pair
; CHECK-LABEL: @table(
; CHECK-NOT: alloca
; CHECK-LABEL: @callee(
; CHECK-NOT: alloca
; REMARK: copied parameter 2 of kernel: it is written
; REMARK: left parameter 3 of kernel: it is only read
; REMARK: copied parameter 1 of leak: its address escapes
; REMARK: left parameter 1 of table: a variable indexes it
; REMARK: left parameter 1 of callee: each call of a device function passes a copy
; PAIRS: 2
; RESULT: 3 4

%pair = type { i32, i32 }

define ptx_kernel void @kernel(ptr %out, ptr byval(%pair) align 4 %written, ptr byval(%pair) align 4 %read) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %second = getelementptr %pair, ptr %read, i32 0, i32 1
  %two = load i32, ptr %second
  %one = load i32, ptr %written
  %mine = add i32 %one, %t
  store i32 %mine, ptr %written
  %to = getelementptr i32, ptr %out, i32 %t
  store i32 %two, ptr %to
  %back = load i32, ptr %written
  %sum = add i32 %back, %two
  store i32 %sum, ptr %to
  ret void
}

define ptx_kernel void @leak(ptr byval(%pair) align 4 %escapes, ptr %out) {
  store ptr %escapes, ptr %out
  ret void
}

define ptx_kernel void @table(ptr byval([4 x i32]) align 4 %rows, ptr %out, i32 %k) {
  store i32 %k, ptr %rows
  %row = getelementptr [4 x i32], ptr %rows, i32 0, i32 %k
  %value = load i32, ptr %row
  store i32 %value, ptr %out
  ret void
}

define void @callee(ptr byval(%pair) align 4 %own) {
  store volatile i32 0, ptr %own
  ret void
}
