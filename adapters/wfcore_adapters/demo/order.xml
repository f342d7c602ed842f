<workflow id="order" title="Order fulfilment" strict="true">
  <review owner="fulfilment"/>
  <input name="order_id" type="integer"/>
  <input name="email" type="string" sensitive="true"/>
  <input name="items" type="list"/>

  <task type="email" id="confirm_order">
    <to>{{ email }}</to>
    <subject>We have received your order {{ order_id }}</subject>
    <body>Thank you. We will write again when it ships.</body>
  </task>

  <task type="call" id="create_invoice" handler="create_invoice">
    <param name="order_id">{{ order_id }}</param>
    <param name="items">{{ items }}</param>
  </task>

  <task type="email" id="send_invoice">
    <to>{{ email }}</to>
    <subject>Invoice {{ invoice }} for EUR {{ total }}</subject>
    <body>Please pay EUR {{ total }} within 14 days.</body>
  </task>

  <task type="try_catch" id="booking">
    <try>
      <task type="webhook" id="book_in_erp">
        <url base="ERP_URL">/bookings</url>
        <field name="invoice">{{ invoice }}</field>
        <field name="total">{{ total }}</field>
      </task>
    </try>
    <!-- A real shop would wait minutes. -->
    <retry max="3" backoff="0.5,1"/>
    <catch>
      <task type="email" id="tell_accounting">
        <to>accounting@example.org</to>
        <subject>Please book invoice {{ invoice }} by hand</subject>
        <body>{{ booking_attempts }} attempts failed. The last error: {{ booking_error }}</body>
      </task>
    </catch>
  </task>

  <task type="email" id="shipping_notice">
    <to>{{ email }}</to>
    <subject>Your order {{ order_id }} is on its way</subject>
    <body>It should arrive within two days.</body>
  </task>
</workflow>
