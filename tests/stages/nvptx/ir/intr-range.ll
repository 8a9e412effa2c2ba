; EARLY
; CHECK-LABEL: @kernel(
; CHECK-NOT: icmp
; CHECK: define {{.*}}@helper(
; CHECK: call range(i32 0, 64)
; CHECK: define {{.*}}@common(
; CHECK: call i32
; CHECK-LABEL: @unbounded(
; CHECK: icmp
; REMARK: bounded tid.x in kernel by its 64 threads
; REMARK: left unbounded with the hardware's own bounds
; RESULT: 32 33

define ptx_kernel void @kernel(ptr %out) "nvvm.maxntid"="64" {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %inside = icmp ult i32 %t, 64
  %own = call i32 @helper()
  %same = call i32 @common()
  %both = and i32 %own, %same
  %sum = add i32 %both, 32
  %value = select i1 %inside, i32 %sum, i32 -1
  %to = getelementptr i32, ptr %out, i32 %t
  store i32 %value, ptr %to
  ret void
}

define internal i32 @helper() noinline {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  ret i32 %t
}

define internal i32 @common() noinline {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  ret i32 %t
}

define ptx_kernel void @unbounded(ptr %out) {
  %same = call i32 @common()
  store volatile i32 %same, ptr %out
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %inside = icmp ult i32 %t, 64
  %value = select i1 %inside, i32 5, i32 -1
  store i32 %value, ptr %out
  ret void
}
