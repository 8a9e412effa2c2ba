; CHECK-LABEL: @kernel(
; CHECK: @llvm.nvvm.tex.unified
; CHECK-NOT: @llvm.nvvm.tex.unified
; CHECK-LABEL: @apart(
; CHECK: load i32, {{.*}}!invariant.load
; CHECK-LABEL: @overlapping(
; CHECK-NOT: !invariant.load
; CHECK: ret void
; REMARK: merged 1 of 2 texture fetches in kernel
; REMARK: sent 1 loads in apart through the read-only cache
; REMARK: left 1 loads in overlapping off the read-only cache
; TEXTURE: 5 6
; RESULT: 10 12

define ptx_kernel void @kernel(ptr %out, i64 %texture) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %to = getelementptr i32, ptr %out, i32 %t
  %first = call { i32, i32, i32, i32 } @llvm.nvvm.tex.unified.1d.v4s32.s32(i64 %texture, i32 %t)
  %a = extractvalue { i32, i32, i32, i32 } %first, 0
  store volatile i32 %a, ptr %to
  %second = call { i32, i32, i32, i32 } @llvm.nvvm.tex.unified.1d.v4s32.s32(i64 %texture, i32 %t)
  %b = extractvalue { i32, i32, i32, i32 } %second, 0
  %sum = add i32 %a, %b
  store i32 %sum, ptr %to
  ret void
}

define ptx_kernel void @apart(ptr noalias %out, ptr %in) {
  %x = load i32, ptr %in
  store i32 %x, ptr %out
  ret void
}

define ptx_kernel void @overlapping(ptr %out, ptr %in) {
  %x = load i32, ptr %in
  store i32 %x, ptr %out
  ret void
}
