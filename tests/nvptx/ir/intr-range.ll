; EARLY
; CHECK-LABEL: @kernel(
; CHECK-NOT: icmp
; CHECK-LABEL: @unbounded(
; CHECK: icmp
; REMARK: bounded tid.x in kernel by its 64 threads
; REMARK: left unbounded with the hardware's own bounds
; RESULT: 32 33

define ptx_kernel void @kernel(ptr %out) "nvvm.maxntid"="64" {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %inside = icmp ult i32 %t, 64
  %sum = add i32 %t, 32
  %value = select i1 %inside, i32 %sum, i32 -1
  %to = getelementptr i32, ptr %out, i32 %t
  store i32 %value, ptr %to
  ret void
}

define ptx_kernel void @unbounded(ptr %out) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %inside = icmp ult i32 %t, 64
  %value = select i1 %inside, i32 5, i32 -1
  store i32 %value, ptr %out
  ret void
}
