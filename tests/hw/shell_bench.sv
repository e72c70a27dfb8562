// The chip at its UART pins, with two unrelated clocks in place of the oscillator and the PLL.
module shell_bench;
  reg rx  /*verilator public_flat_rw*/ = 1;
  wire tx  /*verilator public_flat_rd*/;
  reg board_clock = 0, core_clock = 0, locked = 0;
  always #20 board_clock = ~board_clock;
  always #7 core_clock = ~core_clock;
  initial #500 locked = 1;
  shell chip (.*);
endmodule
