// The generated `sdram_port` on the model of its chip, with the clock of both.
module memory_bench #(parameter SDRAM_PS = 7620, BOARD_DELAY = 4500, CONTENTS = "") (
    input clk, requests__valid,
    input [88:0] requests__payload,
    output requests__ready, answered,
    output [65:0] answer
);
  reg sdram_clk = 0;
  always #(SDRAM_PS / 2) sdram_clk = ~sdram_clk;
  wire [2:0] next_command;
  wire [1:0] next_bank;
  wire [12:0] next_address;
  wire [15:0] next_written, read;
  wire next_driving, showing;
  // The registers in the pads.
  reg [2:0] command = 7;
  reg [1:0] bank = 0;
  reg [12:0] address = 0;
  reg [15:0] written = 0, last_read = 0;
  reg driving = 0;
  always @(posedge sdram_clk) {command, bank, address, written, driving, last_read} <=
      {next_command, next_bank, next_address, next_written, next_driving, read};
  sdram_port port (
      .clk, .sdram_clk, .rst(1'b0), .sdram_rst(1'b0), .settled(1'b1),
      .memory__requests__valid(requests__valid), .memory__requests__ready(requests__ready),
      .memory__requests__payload(requests__payload),
      .memory__answered(answered), .memory__answer(answer),
      .pins__command(next_command), .pins__bank(next_bank), .pins__address(next_address),
      .pins__driving(next_driving), .pins__written(next_written), .pins__read(last_read)
  );
  sdram #(BOARD_DELAY, CONTENTS) chip (.clock(~sdram_clk), .*);
endmodule
