; CHECK-DAG: define internal {{.*}}@small(i32 {{.*}} %0)
; CHECK-DAG: define internal {{.*}}@pair({ i32, i32 }
; CHECK-DAG: define {{.*}}@public({ i32, i32 }
; CHECK-DAG: define internal {{.*}}@large([9 x i32]
; REMARK: split parameter 1 of small into 3
; REMARK: left parameter 1 of pair: it is passed as one vector, all of which is used
; REMARK: left parameter 1 of public: other modules may call it
; REMARK: left parameter 1 of large: it has more than 8 members or 64 bytes
; REMARK: left parameter 1 of taken: it is not only called directly
; RESULT: 7 18

@pointer = addrspace(1) global ptr @taken

define internal i32 @pair({ i32, i32 } %pair) noinline {
  %a = extractvalue { i32, i32 } %pair, 0
  %b = extractvalue { i32, i32 } %pair, 1
  %difference = sub i32 %a, %b
  ret i32 %difference
}

define ptx_kernel void @other(ptr %out, { i32, i32 } %pair) {
  %difference = call i32 @pair({ i32, i32 } %pair)
  store i32 %difference, ptr %out
  ret void
}

define internal i32 @small({ i32, i32, i32 } %triple) noinline {
  %a = extractvalue { i32, i32, i32 } %triple, 0
  %b = extractvalue { i32, i32, i32 } %triple, 1
  %tens = mul i32 %a, 10
  %sum = add i32 %tens, %b
  ret i32 %sum
}

define i32 @public({ i32, i32 } %pair) noinline {
  %a = extractvalue { i32, i32 } %pair, 0
  ret i32 %a
}

define internal i32 @taken({ i32, i32 } %pair) noinline {
  %a = extractvalue { i32, i32 } %pair, 0
  ret i32 %a
}

define internal i32 @large([9 x i32] %many) noinline {
  %last = extractvalue [9 x i32] %many, 8
  ret i32 %last
}

define ptx_kernel void @kernel(ptr %out) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %triple = insertvalue { i32, i32, i32 } { i32 0, i32 7, i32 9 }, i32 %t, 0
  %many = insertvalue [9 x i32] zeroinitializer, i32 %t, 8
  %a = call i32 @small({ i32, i32, i32 } %triple)
  %b = call i32 @large([9 x i32] %many)
  %sum = add i32 %a, %b
  %to = getelementptr i32, ptr %out, i32 %t
  store i32 %sum, ptr %to
  ret void
}
