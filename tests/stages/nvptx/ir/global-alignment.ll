; CHECK: @rows = {{.*}}align 16
; CHECK: @tiny = {{.*}}align 1
; CHECK: @wide = {{.*}}align 64
; CHECK: @weak = {{.*}}align 4
; CHECK: @placed = {{.*}}align 4
; REMARK: raised rows from 4 to 16
; REMARK: left wide: it is aligned to 64 already
; REMARK: left weak: another definition may replace it
; REMARK: left placed: its section fixes its layout
; RESULT: 10 26

@rows = addrspace(1) global [8 x i32] [i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8], align 4
@tiny = addrspace(1) global [3 x i8] c"abc", align 1
@wide = addrspace(1) global [8 x i32] zeroinitializer, align 64
@weak = weak addrspace(1) global [8 x i32] zeroinitializer, align 4
@placed = addrspace(1) global [8 x i32] zeroinitializer, section "packed", align 4

define ptx_kernel void @kernel(ptr %out) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %a.at = getelementptr [4 x i32], ptr addrspace(1) @rows, i32 %t, i32 0
  %b.at = getelementptr [4 x i32], ptr addrspace(1) @rows, i32 %t, i32 1
  %c.at = getelementptr [4 x i32], ptr addrspace(1) @rows, i32 %t, i32 2
  %d.at = getelementptr [4 x i32], ptr addrspace(1) @rows, i32 %t, i32 3
  %a = load i32, ptr addrspace(1) %a.at, align 4
  %b = load i32, ptr addrspace(1) %b.at, align 4
  %c = load i32, ptr addrspace(1) %c.at, align 4
  %d = load i32, ptr addrspace(1) %d.at, align 4
  %ab = add i32 %a, %b
  %cd = add i32 %c, %d
  %sum = add i32 %ab, %cd
  %to = getelementptr i32, ptr %out, i32 %t
  store i32 %sum, ptr %to
  ret void
}
