; CHECK-LABEL: @copies(
; CHECK: load [2 x <4 x i32>], ptr %from, align 16
; CHECK: store [40 x i32] zeroinitializer
; CHECK: @llvm.memcpy{{.*}}i64 24, i1 false
; CHECK: @llvm.memcpy{{.*}}i64 16, i1 true
; REMARK: moved 32 bytes in pieces of 16 in copies
; REMARK: moved 160 bytes in pieces of 4 in copies
; RESULT: 7 0

@source = addrspace(1) global [8 x i32] [i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7], align 16

define void @copies(ptr %to, ptr %from, ptr %cleared) noinline {
  call void @llvm.memcpy(ptr align 16 %to, ptr align 16 %from, i64 32, i1 false)
  call void @llvm.memset(ptr align 4 %cleared, i8 0, i64 160, i1 false)
  call void @llvm.memcpy(ptr align 16 %to, ptr align 16 %from, i64 24, i1 false)
  call void @llvm.memcpy(ptr align 16 %to, ptr align 16 %from, i64 16, i1 true)
  ret void
}

define ptx_kernel void @kernel(ptr %out) {
  %copy = alloca [8 x i32], align 16
  %cleared = alloca [40 x i32], align 4
  call void @copies(ptr %copy, ptr addrspacecast (ptr addrspace(1) @source to ptr), ptr %cleared)
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %is_first = icmp eq i32 %t, 0
  %last = getelementptr i32, ptr %copy, i32 7
  %end = getelementptr i32, ptr %cleared, i32 39
  %from = select i1 %is_first, ptr %last, ptr %end
  %value = load i32, ptr %from
  %to = getelementptr i32, ptr %out, i32 %t
  store i32 %value, ptr %to
  ret void
}
