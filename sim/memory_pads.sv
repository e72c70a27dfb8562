// The ECP5's pad cells, for a whole chip that has an SDRAM. A netlist has Yosys's own in their place.
module OFS1P3DX (input SCLK, SP, CD, D, output reg Q = 0);
  always @(posedge SCLK) Q <= D;
endmodule

module OFS1P3BX (input SCLK, SP, PD, D, output reg Q = 1);
  always @(posedge SCLK) Q <= D;
endmodule

module IFS1P3DX (input SCLK, SP, CD, D, output reg Q = 0);
  always @(posedge SCLK) Q <= D;
endmodule

module BB (input I, T, output O, inout B);
  assign B = T ? 1'bz : I;
  assign O = B;
endmodule

// For constant inputs, with which its latency does not show.
module ODDRX1F (input SCLK, RST, D0, D1, output Q);
  assign Q = SCLK ? D0 : D1;
endmodule

module USRMCLK (input USRMCLKI, USRMCLKTS);
  assign pin_bench.flash_clock = USRMCLKI && !USRMCLKTS;
endmodule
