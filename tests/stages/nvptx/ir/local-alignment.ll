; CHECK: %row = alloca [8 x i32], align 16
; CHECK: %pair = alloca [2 x i32], align 4
; CHECK: %wide = alloca [8 x i32], align 32
; REMARK: raised row in kernel from 4 to 16
; REMARK: left pair in kernel: it is smaller than a vector
; REMARK: left wide in kernel: it is aligned to 32 already
; RESULT: 12 26

define internal void @count(ptr %to, i32 %n) noinline {
entry:
  br label %loop
loop:
  %k = phi i32 [ 0, %entry ], [ %next, %loop ]
  %next = add i32 %k, 1
  %at = getelementptr i32, ptr %to, i32 %k
  store i32 %next, ptr %at
  %more = icmp ult i32 %next, %n
  br i1 %more, label %loop, label %end
end:
  ret void
}

define ptx_kernel void @kernel(ptr %out) {
  %row = alloca [8 x i32], align 4
  %pair = alloca [2 x i32], align 4
  %wide = alloca [8 x i32], align 32
  call void @count(ptr %row, i32 8)
  call void @count(ptr %pair, i32 2)
  call void @count(ptr %wide, i32 8)
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %a.at = getelementptr [4 x i32], ptr %row, i32 %t, i32 0
  %b.at = getelementptr [4 x i32], ptr %row, i32 %t, i32 1
  %c.at = getelementptr [4 x i32], ptr %row, i32 %t, i32 2
  %d.at = getelementptr [4 x i32], ptr %row, i32 %t, i32 3
  %a = load i32, ptr %a.at, align 4
  %b = load i32, ptr %b.at, align 4
  %c = load i32, ptr %c.at, align 4
  %d = load i32, ptr %d.at, align 4
  %one = load i32, ptr %pair
  %also = load i32, ptr %wide
  %ab = add i32 %a, %b
  %cd = add i32 %c, %d
  %sum = add i32 %ab, %cd
  %two = add i32 %one, %also
  %first = icmp eq i32 %t, 0
  %extra = select i1 %first, i32 %two, i32 0
  %all = add i32 %sum, %extra
  %to = getelementptr i32, ptr %out, i32 %t
  store i32 %all, ptr %to
  ret void
}
