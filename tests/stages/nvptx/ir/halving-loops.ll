; CHECK-LABEL: @kernel(
; CHECK: [[HALF:%.*]] = lshr i32 %step, 1
; CHECK: icmp {{.*}} i32 [[HALF]],
; CHECK-LABEL: @odd(
; CHECK: icmp {{.*}} i32 %step,
; REMARK: moved 1 tests in kernel to after the shift
; RESULT: 1 1

define ptx_kernel void @kernel(ptr %out) {
entry:
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %to = getelementptr i32, ptr %out, i32 %t
  %start = add i32 %t, 100
  br label %loop
loop:
  %step = phi i32 [ %start, %entry ], [ %half, %loop ]
  store volatile i32 %step, ptr %to
  %half = lshr i32 %step, 1
  %is_done = icmp eq i32 %half, 0
  br i1 %is_done, label %end, label %loop
end:
  ret void
}

define ptx_kernel void @odd(ptr %out, i32 %start) {
entry:
  br label %loop
loop:
  %step = phi i32 [ %start, %entry ], [ %half, %loop ]
  store volatile i32 %step, ptr %out
  %half = lshr i32 %step, 1
  %is_done = icmp ult i32 %step, 3
  br i1 %is_done, label %end, label %loop
end:
  ret void
}
