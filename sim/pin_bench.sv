// A board: the chip's `top` between an oscillator and the host's UART, which streams from and to
// files. The UART lives here because each call into Python costs a hundred cycles' time.
module pin_bench #(parameter OSCILLATOR_PS = 40000, FLASH_OFFSET = 0, FLASH_BYTES = 1);
  // Set by the cocotb test. `queued` and `received` count the bytes in the two files.
  reg [31:0] bit_ps  /*verilator public_flat_rw*/ = 0;
  reg [31:0] slowdown  /*verilator public_flat_rw*/ = 1;
  reg [31:0] queued  /*verilator public_flat_rw*/ = 0;
  reg [31:0] sent  /*verilator public_flat_rd*/ = 0;
  reg [31:0] received  /*verilator public_flat_rd*/ = 0;

  reg oscillator = 0, rx  /*verilator public_flat_rw*/ = 1;
  wire tx  /*verilator public_flat_rd*/;
`ifdef SDRAM
  wire sdram_clock, sdram_enable, showing;
  wire [2:0] sdram_command, sdram_low;
  wire [1:0] sdram_bank;
  wire [12:0] sdram_address;
  wire [15:0] sdram_data, read;
  assign sdram_data = showing ? read : 16'bz;
  sdram #(.CONTENTS("memory.hex"), .KNOWS_DRIVING(0)) memory (
      .clock(sdram_clock && sdram_enable && sdram_low == 0), .command(sdram_command), .bank(sdram_bank),
      .address(sdram_address), .written(sdram_data), .driving(1'b0), .read, .showing
  );
`endif
`ifdef FLASH
  wire flash_clock, flash_in;
  wire [3:0] flash_out;
  flash #(FLASH_OFFSET, FLASH_BYTES) store (flash_out[0], flash_clock, flash_out[1], flash_in);
`endif
  top chip (.*);
  always #(OSCILLATOR_PS / 2) oscillator = ~oscillator;

  // A core that waits for the UART wastes nearly all its cycles, so the PLL runs `slowdown` times
  // slower, except from the host's last byte to the start of the board's next message.
  reg hurry = 0;

  integer to_chip, from_chip;
  reg [9:0] outgoing;
  initial begin
    wait (bit_ps != 0);
    to_chip = $fopen("to_chip.bin", "rb");
    forever begin
      wait (sent != queued);
      hurry = 0;
      outgoing = {1'b1, 8'($fgetc(to_chip)), 1'b0};
      for (integer n = 0; n < 10; n++) begin
        rx = outgoing[n];
        #(bit_ps);
      end
      sent = sent + 1;
      hurry = 1;
    end
  end

  reg [7:0] incoming;
  initial begin
    wait (bit_ps != 0);
    from_chip = $fopen("from_chip.hex", "w");
    forever begin
      @(negedge tx) #(bit_ps / 2);
      repeat (8) #(bit_ps) incoming = {tx, incoming[7:1]};
      #(bit_ps);
      if (tx) begin
        $fwrite(from_chip, "%h", incoming);
        $fflush(from_chip);
        received = received + 1;
        if (&incoming[7:6]) hurry = 0;
      end
    end
  end
endmodule

// Its clock is `TIMES / OVER` times the oscillator's, and locks after a few of the latter's cycles.
module pll_model #(parameter TIMES = 1, OVER = 1) (output reg clock = 0, locked = 0);
  // No wire may stand in a delay: at the start it can still be 0.
  always #(64'(pin_bench.hurry ? 1 : pin_bench.slowdown) * pin_bench.OSCILLATOR_PS * OVER / (2 * TIMES))
    clock = ~clock;
  initial #(30 * pin_bench.OSCILLATOR_PS) locked = 1;
endmodule

module EHXPLLL #(
    parameter CLKI_DIV = 1, CLKFB_DIV = 1, CLKOP_DIV = 8, CLKOS_DIV = 8, CLKOP_CPHASE = 0,
    parameter CLKOS_CPHASE = 0, FEEDBK_PATH = "", CLKOP_ENABLE = "", CLKOS_ENABLE = ""
) (
    input CLKI, CLKFB, RST, STDBY, PHASESEL0, PHASESEL1, PHASEDIR, PHASESTEP, PHASELOADREG,
    input PLLWAKESYNC, ENCLKOP, ENCLKOS,
    output CLKOP, CLKOS, LOCK
);
  pll_model #(CLKFB_DIV * CLKOP_DIV, CLKI_DIV * CLKOS_DIV) pll (CLKOS, LOCK);
endmodule

module SB_PLL40_2_PAD #(
    parameter DIVR = 0, DIVF = 0, DIVQ = 0, FILTER_RANGE = 0, FEEDBACK_PATH = "",
    parameter PLLOUT_SELECT_PORTB = ""
) (
    input PACKAGEPIN, RESETB, BYPASS,
    output PLLOUTGLOBALA, PLLOUTGLOBALB, LOCK
);
  assign PLLOUTGLOBALA = PACKAGEPIN;
  pll_model #(DIVF + 1, (DIVR + 1) << DIVQ) pll (PLLOUTGLOBALB, LOCK);
endmodule
