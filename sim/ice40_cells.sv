// Models of the iCE40 cells that lutloom instantiates, in the modes that it uses.

// As a ROM. In mode n, each row of 16 bits interleaves 2**n words.
module SB_RAM40_4K #(
    parameter READ_MODE = 0, WRITE_MODE = 0,
    parameter [255:0] INIT_0 = 0, INIT_1 = 0, INIT_2 = 0, INIT_3 = 0, INIT_4 = 0, INIT_5 = 0,
    parameter [255:0] INIT_6 = 0, INIT_7 = 0, INIT_8 = 0, INIT_9 = 0, INIT_A = 0, INIT_B = 0,
    parameter [255:0] INIT_C = 0, INIT_D = 0, INIT_E = 0, INIT_F = 0
) (
    input RCLK, RCLKE, RE, WCLK, WCLKE, WE,
    input [10:0] RADDR, WADDR,
    input [15:0] MASK, WDATA,
    output reg [15:0] RDATA = 0
);
  localparam PITCH = 1 << READ_MODE;
  localparam [15:0] FIRST_WORD = {16 / PITCH{PITCH'(1)}};
  reg [4095:0] rows = {INIT_F, INIT_E, INIT_D, INIT_C, INIT_B, INIT_A, INIT_9, INIT_8,
                       INIT_7, INIT_6, INIT_5, INIT_4, INIT_3, INIT_2, INIT_1, INIT_0};
  wire [15:0] word = rows[{RADDR[7:0], 4'b0}+:16] >> RADDR[10:8] % PITCH & FIRST_WORD;
  always @(posedge RCLK) if (RCLKE && RE) RDATA <= word << (PITCH - 1) / 2;
endmodule

// One 16-bit multiplier or two 8-bit ones, without the accumulators.
module SB_MAC16 #(
    parameter A_REG = 0, B_REG = 0, A_SIGNED = 0, B_SIGNED = 0, MODE_8x8 = 0,
    parameter TOP_8x8_MULT_REG = 0, BOT_8x8_MULT_REG = 0, PIPELINE_16x16_MULT_REG2 = 0,
    parameter TOPOUTPUT_SELECT = 0, BOTOUTPUT_SELECT = 0
) (
    input CLK, CE, AHOLD, BHOLD, IRSTTOP, IRSTBOT,
    input [15:0] A, B,
    output [31:0] O
);
  reg [15:0] a_held = 0, b_held = 0, top_held = 0, bottom_held = 0;
  reg [31:0] whole_held = 0;
  wire [15:0] a = A_REG ? a_held : A, b = B_REG ? b_held : B;
  wire a_sign = A_SIGNED && a[15], a_low_sign = A_SIGNED && MODE_8x8 && a[7];
  wire b_sign = B_SIGNED && b[15], b_low_sign = B_SIGNED && MODE_8x8 && b[7];
  wire [15:0] top = {{8{a_sign}}, a[15:8]} * {{8{b_sign}}, b[15:8]};
  wire [15:0] bottom = {{8{a_low_sign}}, a[7:0]} * {{8{b_low_sign}}, b[7:0]};
  wire [31:0] product = {{16{a_sign}}, a} * {{16{b_sign}}, b};

  always @(posedge CLK) if (CE) begin
    if (!AHOLD) a_held <= IRSTTOP ? 0 : A;
    if (!BHOLD) b_held <= IRSTBOT ? 0 : B;
    {top_held, bottom_held} <= {top, bottom};
    if (!MODE_8x8) whole_held <= product;
  end

  wire [31:0] whole = PIPELINE_16x16_MULT_REG2 ? whole_held : product;
  wire [31:0] halves = {TOP_8x8_MULT_REG ? top_held : top, BOT_8x8_MULT_REG ? bottom_held : bottom};
  assign O[31:16] = TOPOUTPUT_SELECT == 3 ? whole[31:16] : TOPOUTPUT_SELECT == 2 ? halves[31:16] : 0;
  assign O[15:0] = BOTOUTPUT_SELECT == 3 ? whole[15:0] : BOTOUTPUT_SELECT == 2 ? halves[15:0] : 0;
endmodule

// Awake, and written in whole words. It starts with what nobody could want, and shows that after a write.
module SB_SPRAM256KA (
    input CLOCK, CHIPSELECT, WREN, STANDBY, SLEEP, POWEROFF,
    input [3:0] MASKWREN,
    input [13:0] ADDRESS,
    input [15:0] DATAIN,
    output reg [15:0] DATAOUT = 0
);
  reg [15:0] words[0:16383];
  initial for (integer n = 0; n < 16384; n++) words[n] = n * 40503;
  always @(posedge CLOCK) if (CHIPSELECT && POWEROFF && !STANDBY && !SLEEP) begin
    if (WREN && &MASKWREN) words[ADDRESS] <= DATAIN;
    DATAOUT <= WREN ? ~DATAIN : words[ADDRESS];
  end
endmodule
