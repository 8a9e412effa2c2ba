; CHECK-LABEL: @kernel(
; CHECK: extractelement <2 x i16>
; CHECK: insertelement <2 x i16>
; CHECK-LABEL: @bytes(
; CHECK-NOT: <2 x i16>
; REMARK: split 1 words and joined 1 in kernel
; RESULT: 196610 262146

define ptx_kernel void @kernel(ptr %out) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %word = call i32 asm "add.s32 $0, $1, 65538;", "=r,r"(i32 %t)
  %low = trunc i32 %word to i16
  %shifted = lshr i32 %word, 16
  %high = trunc i32 %shifted to i16
  %sum = call i16 asm "add.s16 $0, $1, $2;", "=h,h,h"(i16 %low, i16 %high)
  %twice = call i16 asm "add.s16 $0, $1, $1;", "=h,h"(i16 %high)
  %wide_sum = zext i16 %sum to i32
  %wide_twice = zext i16 %twice to i32
  %raised = shl i32 %wide_sum, 16
  %joined = or i32 %raised, %wide_twice
  %to = getelementptr i32, ptr %out, i32 %t
  store i32 %joined, ptr %to
  ret void
}

define ptx_kernel void @bytes(ptr %out, i16 %a, i16 %b) {
  %wide_a = zext i16 %a to i32
  %wide_b = zext i16 %b to i32
  %raised = shl i32 %wide_a, 8
  %joined = or i32 %raised, %wide_b
  store i32 %joined, ptr %out
  ret void
}
